/* The NEURON in this process: its variables and functions, found by name at run time. */
#pragma once

#include "coreengine/base/error.h"
#include "io/neuron/abi/layout.h"

/* The members of `nrn`, each named after the symbol that it holds; a method is Class_method, or the method
 * alone for NrnThread's. A method takes its object first, and a result that has a destructor goes through an
 * address passed before that. Any function may throw a C++ exception through our frames. */
/* clang-format off */
#if CR_NEURON_8
#define CR_NEURON_OWN_VARIABLES(X) \
    X(nrn_prop_param_size_, int *) \
    X(nrn_nlayer_extracellular, int) \
    X(_nrnunit_use_legacy_, int) \
    X(_ZN10OcJumpImpl4oji_E, void *) /* where an error jumps to */

#define CR_NEURON_OWN_FUNCTIONS(X) \
    X(hoc_pgetarg, double *, (int), "hoc_pgetarg") \
    X(hoc_execerror_mes, void, (const char *, const char *, int), "hoc_execerror_mes") \
    X(hoc_call_func, double, (Symbol *, int), "hoc_call_func") \
    X(hoc_install, Symbol *, (const char *, int, double, Symlist **), "hoc_install") \
    X(nrnran123_setseq_parts, void, (void *, uint32_t, char), "nrnran123_setseq") \
    X(OcJump_OcJump, void, (void *), "_ZN6OcJumpC1Ev") \
    X(OcJump_destructor, void, (void *), "_ZN6OcJumpD1Ev") \
    X(OcJump_fpycall, void *, (void *, void *(*)(void *, void *), void *, void *), "_ZN6OcJump7fpycallEPFPvS0_S0_ES0_S0_") \
    X(PreSyn_PreSyn, void, (PreSyn *, data_handle *, Object *, Section *), "_ZN6PreSynC1EPdP6ObjectP7Section")
#else
#define CR_NEURON_OWN_VARIABLES(X) \
    X(memb_list, std_vector)

#define CR_NEURON_OWN_FUNCTIONS(X) \
    X(hoc_get_arg_helper, void, (Datum *, size_t), "_ZN6neuron2oc6detail18hoc_get_arg_helperINS_9container19generic_data_handleEE4implEm") \
    X(node_a_storage, double *, (NrnThread *), "_ZN9NrnThread14node_a_storageEv") \
    X(node_b_storage, double *, (NrnThread *), "_ZN9NrnThread14node_b_storageEv") \
    X(node_rhs_storage, double *, (NrnThread *), "_ZN9NrnThread16node_rhs_storageEv") \
    X(node_area_storage, double *, (NrnThread *), "_ZN9NrnThread17node_area_storageEv") \
    X(node_voltage_storage, double *, (NrnThread *), "_ZN9NrnThread20node_voltage_storageEv") \
    X(node_sav_rhs_storage, double *, (NrnThread *), "_ZN9NrnThread20node_sav_rhs_storageEv") \
    X(get_field_count, int, (int), "_ZN6neuron9mechanism15get_field_countIdEEii") \
    X(get_array_dims, const int *, (int), "_ZN6neuron9mechanism14get_array_dimsIdEEPKii") \
    X(get_data_ptrs, double *const *, (int), "_ZN6neuron9mechanism13get_data_ptrsIdEEPKPT_i") \
    X(_pdata_ptr_cache_data, const std_vector *, (const void *, int), "_ZN6neuron9mechanism4_get21_pdata_ptr_cache_dataERKNS_18model_sorted_tokenEi") \
    X(find_container_info, void, (storage_info **, const void *), "_ZN6neuron9container5utils19find_container_infoEPKv") \
    X(_current_row, size_t, (Prop *), "_ZN6neuron9mechanism4_get12_current_rowEP4Prop") \
    X(_nrn_mechanism_access_param, double *, (Prop *, int, int), "_Z27_nrn_mechanism_access_paramP4Propii") \
    X(PreSyn_PreSyn, void, (PreSyn *, data_handle *, Object *, Section *), "_ZN6PreSynC1EN6neuron9container11data_handleIdEEP6ObjectP7Section")
#endif

#define CR_NEURON_VARIABLES(X) \
    CR_NEURON_OWN_VARIABLES(X) \
    X(t, double) \
    X(dt, double) \
    X(celsius, double) \
    X(secondorder, int) \
    X(stoprun, int) \
    X(neuron_home, const char *) \
    X(hoc_built_in_symlist, Symlist *) \
    X(hoc_top_level_symlist, Symlist *) \
    X(hoc_pc, void **) \
    X(hoc_returning, int) \
    X(hoc_intset, volatile int) \
    X(hoc_usegui, int) \
    X(hoc_epsilon, double) \
    X(clamp_resist, double) \
    X(nrnmpi_use, int) \
    X(nrnmpi_numprocs_world, int) \
    X(bbs_poll_, int) \
    X(nrn_threads, NrnThread *) \
    X(nrn_nthread, int) \
    X(tree_changed, int) \
    X(v_structure_change, int) \
    X(diam_changed, int) \
    X(n_memb_func, int) \
    X(memb_func, std_vector) /* NEURON 8 has only its `begin` */ \
    X(memb_order_, short *) \
    X(nrn_is_artificial_, short *) \
    X(nrn_pnt_template_, cTemplate **) \
    X(nrn_prop_dparam_size_, int *) \
    X(nrn_nmodl_text_, const char **) \
    X(nrn_nmodl_filename_, const char **) \
    X(nrn_bbcore_write_, bbcore_write_t **) \
    X(nrn_bbcore_read_, bbcore_write_t **) \
    X(nrn_watch_allocate_, nrn_dparam_function **) \
    X(pnt_receive, nrn_receive_function **) \
    X(net_cvode_instance, NetCvode *) \
    X(nrn_allthread_handle, nrn_plain_function *) \
    X(nrn_use_fast_imem, bool) \
    X(nrn_use_bin_queue_, bool) \
    X(nrn_use_selfqueue_, int) \
    X(nrn_use_compress_, bool) \
    X(nrn_fornetcon_cnt_, int) \
    X(nrn_fornetcon_type_, int *) \
    X(nrn_fornetcon_index_, int *) \
    X(cvode_active_, int) \
    X(nrn_netrec_state_adjust, int) \
    X(nrn_multisplit_setup_, void *) \
    X(nrnmpi_splitcell_compute_, void *) \
    X(nrn_nonvint_block, nrn_extra_function *) \
    X(nrnthread_v_transfer_, void *) \
    X(nrnmpi_v_transfer_, void *) \
    X(cellgroups_, void *) \
    X(corenrn_direct, bool) \
    X(nrnmpi_myid, int) \
    X(nrnmpi_numprocs, int) \
    X(nrn_mpiabort_on_error_, int) \
    X(nrnpy_nrncore_arg_p_, nrn_arguments_function *) \
    X(nrnpy_nrncore_file_mode_value_p_, nrn_switch_function *) \
    X(nrnpy_nrncore_enable_value_p_, nrn_switch_function *)

/* Under NEURON 8, cr_neuron_stand_in gives those that have other names or do not exist. */
#define CR_NEURON_FUNCTIONS(X) \
    CR_NEURON_OWN_FUNCTIONS(X) \
    X(hoc_execerror, void, (const char *, const char *), "_Z13hoc_execerrorPKcS0_") \
    X(hoc_is_double_arg, int, (int), "_Z17hoc_is_double_argi") \
    X(hoc_getarg, double *, (int), "_Z10hoc_getargi") \
    X(hoc_objgetarg, Object **, (int), "_Z13hoc_objgetargi") \
    X(ifarg, int, (int), "_Z5ifargi") \
    X(fadvance, void, (void), "_Z8fadvancev") \
    X(bbs_handle, void, (void), "_Z10bbs_handlev") \
    X(nrn_random_play, void, (void), "nrn_random_play") \
    X(nrn_extra_scatter_gather, void, (int, int), "_Z24nrn_extra_scatter_gatherii") \
    X(hoc_retpushx, void, (double), "_Z12hoc_retpushxd") \
    X(hoc_table_lookup, Symbol *, (const char *, Symlist *), "_Z16hoc_table_lookupPKcP7Symlist") \
    X(hoc_obj_run, int, (const char *, Object *), "_Z11hoc_obj_runPKcP6Object") \
    X(nrn_function_call, void, (Symbol *, int), "nrn_function_call") \
    X(nrn_function_call_nothrow, int, (Symbol *, int, char *, size_t), "nrn_function_call_nothrow") \
    X(nrn_double_pop, double, (void), "nrn_double_pop") \
    X(nrn_register_function, void, (nrn_plain_function *, const char *, int), "nrn_register_function") \
    X(hoc_object_name, char *, (Object *), "_Z15hoc_object_nameP6Object") \
    X(vector_resize, void, (IvocVect *, int), "_Z13vector_resizeP8IvocVecti") \
    X(vector_append, void, (IvocVect *, double), "_Z13vector_appendP8IvocVectd") \
    X(setup_topology, void, (void), "_Z14setup_topologyv") \
    X(v_setup_vectors, void, (void), "_Z15v_setup_vectorsv") \
    X(recalc_diam, void, (void), "_Z11recalc_diamv") \
    X(nrn_solver_prepare, void, (void), "_Z18nrn_solver_preparev") \
    X(nrn_ensure_model_data_are_sorted_opaque, void, (void **), "_Z39nrn_ensure_model_data_are_sorted_opaquev") \
    X(opaque_model_sorted_token_destructor, void, (void **), "_ZN6neuron25opaque_model_sorted_tokenD1Ev") \
    X(nrn_thread_table_check, void, (void *), "_Z22nrn_thread_table_checkRKN6neuron18model_sorted_tokenE") \
    X(nrndae_list_is_empty, int, (void), "_Z20nrndae_list_is_emptyv") \
    X(chk_access, Section *, (void), "_Z10chk_accessv") \
    X(section_length, double, (Section *), "_Z14section_lengthP7Section") \
    X(nrn_nernst, double, (double, double, double), "_Z10nrn_nernstddd") \
    X(nrn_is_ion, int, (int), "_Z10nrn_is_ioni") \
    X(nrn_ion_charge, double, (Symbol *), "_Z14nrn_ion_chargeP6Symbol") \
    X(nrnran123_get_globalindex, uint32_t, (void), "_Z25nrnran123_get_globalindexv") \
    X(nrnran123_set_globalindex, void, (uint32_t), "_Z25nrnran123_set_globalindexj") \
    X(nrn_fake_fire, void, (int, double, int), "_Z13nrn_fake_fireidi") \
    X(nrn_fast_imem_alloc, void, (void), "_Z19nrn_fast_imem_allocv") \
    X(nrnran123_setids, void, (void *, uint32_t, uint32_t, uint32_t), "_Z16nrnran123_setidsP15nrnran123_Statejjj") \
    X(nrnran123_setseq, void, (void *, double), "_Z16nrnran123_setseqP15nrnran123_Stated") \
    X(scop_random, double, (void), "_Z11scop_randomv") \
    X(net_cvode_instance_psl, void *, (void), "_Z22net_cvode_instance_pslv") \
    X(nrn_gid2outputpresyn, PreSyn *, (int), "_Z20nrn_gid2outputpresyni") \
    X(NetCon_NetCon, void, (NetCon *, PreSyn *, Object *), "_ZN6NetConC1EP6PreSynP6Object") \
    X(PreSyn_record, void, (PreSyn *, double), "_ZN6PreSyn6recordEd") \
    X(PreSyn_send, void, (PreSyn *, double, NetCvode *, NrnThread *), "_ZN6PreSyn4sendEdP8NetCvodeP9NrnThread") \
    X(net_cvode_instance_event_queue, TQueue *, (NrnThread *), "_Z30net_cvode_instance_event_queueP9NrnThread") \
    X(nrn_interthread_enqueue, void *, (NrnThread *), "_Z23nrn_interthread_enqueueP9NrnThread") \
    X(TQueue_forall_callback, void, (TQueue *, void (*)(TQItem *, int)), "_ZN6TQueue15forall_callbackEPFvPK6TQItemiE") \
    X(TQueue_remove, void, (TQueue *, TQItem *), "_ZN6TQueue6removeEP6TQItem") \
    X(TQueue_insert, void *, (TQueue *, double, void *), "_ZN6TQueue6insertEdPv") \
    X(TQueue_enqueue_bin, void *, (TQueue *, double, void *), "_ZN6TQueue11enqueue_binEdPv") \
    X(nrn_deliver_events, void, (NrnThread *), "_Z18nrn_deliver_eventsP9NrnThread") \
    X(nrn_net_send, void, (Datum *, double *, Point_process *, double, double), "_Z12nrn_net_sendPvPdP13Point_processdd") \
    X(SelfEvent_call_net_receive, void, (SelfEvent *, NetCvode *), "_ZN9SelfEvent16call_net_receiveEP8NetCvode") \
    X(_nrn_netcon_args, int, (void *, double ***), "_Z16_nrn_netcon_argsPvPPPd") \
    X(nrn_watch_clear, void, (void), "_Z15nrn_watch_clearv") \
    X(_nrn_watch_activate, void, (Datum *, double (*)(Point_process *), int, Point_process *, int, double), "_Z19_nrn_watch_activatePN6neuron9container19generic_data_handleEPFdP13Point_processEiS4_id") \
    X(nrn_patternstim_info_ref, PatternStim_Info *, (Datum *), "_Z24nrn_patternstim_info_refPN6neuron9container19generic_data_handleE") \
    X(nrn_spike_exchange, void, (NrnThread *), "_Z18nrn_spike_exchangeP9NrnThread") \
    X(nrn_spike_exchange_init, void, (void), "_Z23nrn_spike_exchange_initv") \
    X(NetParEvent_send, void, (void *, double, NetCvode *, NrnThread *), "_ZN11NetParEvent4sendEdP8NetCvodeP9NrnThread") \
    X(NetParEvent_savestate_restore, void, (void *, double, NetCvode *), "_ZN11NetParEvent17savestate_restoreEdP8NetCvode") \
    X(BBS_integ_time, double, (BBS *), "_ZN3BBS10integ_timeEv") \
    X(nrn2core_subworld_info, void, (int *, int *, int *, int *, int *), "nrn2core_subworld_info") \
    X(part2_clean, void, (void), "part2_clean") \
    X(nrn_prcellstate, void, (int, const char *), "_Z15nrn_prcellstateiPKc")

/* NULL in a build that lacks them: only some models need them. */
#define CR_NEURON_OPTIONAL_FUNCTIONS(X) \
    X(nrn_fixed_step_lastpart, void, (const void *, NrnThread *), "_Z23nrn_fixed_step_lastpartRKN6neuron18model_sorted_tokenER9NrnThread") \
    X(net_cvode_instance_prl, std_vector *, (void), "_Z22net_cvode_instance_prlv") \
    X(mcell_lowindex, double, (void), "_Z14mcell_lowindexv") \
    X(nrn_write_mapping_info, void, (const char *, int, void *), "_Z22nrn_write_mapping_infoPKciR14NrnMappingInfo")

#define CR_NEURON_CLASSES(X) \
    X(NetCon, "_ZTV6NetCon") \
    X(PreSyn, "_ZTV6PreSyn") \
    X(SelfEvent, "_ZTV9SelfEvent") \
    X(HocEvent, "_ZTV8HocEvent") \
    X(NetParEvent, "_ZTV11NetParEvent") \
    X(PlayRecordEvent, "_ZTV15PlayRecordEvent") \
    X(TvecRecord, "_ZTV10TvecRecord") \
    X(YvecRecord, "_ZTV10YvecRecord") \
    X(VecRecordDt, "_ZTV11VecRecordDt") \
    X(VecRecordDiscrete, "_ZTV17VecRecordDiscrete") \
    X(VecPlayStep, "_ZTV11VecPlayStep") \
    X(VecPlayContinuous, "_ZTV17VecPlayContinuous")
/* clang-format on */

typedef void nrn_plain_function(void);
typedef int nrn_switch_function(void);
typedef char *nrn_arguments_function(double tstop); /* the caller frees the result */
typedef void nrn_dparam_function(Datum *dparam);
typedef void nrn_receive_function(Point_process *point, double *weights, double flag);
typedef int nrn_extra_function(int method, int size, double *first, double *second, int thread);

/* NOLINTBEGIN(bugprone-macro-parentheses): these are declarations */
#define CR_DECLARE_VARIABLE(member, type) type *member;
#define CR_DECLARE_FUNCTION(member, result, arguments, name) result(*member) arguments;
#define CR_DECLARE_CLASS(member, name) nrn_vptr member;
/* NOLINTEND(bugprone-macro-parentheses) */

typedef struct {
    CR_NEURON_VARIABLES(CR_DECLARE_VARIABLE)
    CR_NEURON_FUNCTIONS(CR_DECLARE_FUNCTION)
    CR_NEURON_OPTIONAL_FUNCTIONS(CR_DECLARE_FUNCTION)
    struct {
        CR_NEURON_CLASSES(CR_DECLARE_CLASS)
    } vtables;

    /* Static variables, from the symbol table in NEURON's file; NULL if that has been stripped. An ambiguous
     * name has its source file as a prefix. */
    std_vector **extra_scatterlist, **random_play_list_, **kschan_channels;
    std_vector *nonvint_block_list;
    std_vector *targets_, *sgid2targets_, *visources_, *sgids_;
    non_vsrc_map *non_vsrc_update_info_;
    bool *is_setup_;
    MultiSplitControl **msc_;
    Frame **code_frame, **code_fp; /* the first frame is not used */
    uint32_t *scoprand_value;
    double ***batch_var;
    int *batch_n;
    double *mindelay_, *last_maxstep_arg_;
    int *fstim_maxstim, *synapse_maxstim, *clamp_maxlevel;
    fstim_Stimulus **fstim_pstim;
    fsyn_Stimulus **synapse_pstim;
    double **clamp_vc, **clamp_tswitch;
    Node **clamp_pnd;
    bool knows_old_stimuli; /* all of those eight have been found */

    /* The state of library.c. */
    void *library; /* from dlopen */
    bool bound, mismatched;
    short function_type;             /* Symbol.type of a built-in function */
    struct cr_guarded_call *guarded; /* the argument of cr_neuron_guard's hoc function, which takes none */
} cr_neuron;

/* A process has one NEURON. Valid once cr_neuron_bind has succeeded. */
extern cr_neuron nrn;

/* Finds NEURON, and refuses a version or a layout that we do not know. Later calls cost nothing. */
cr_status cr_neuron_bind(cr_error *err);

void *cr_neuron_symbol(const char *name);        /* NULL if NEURON does not export it */
Symbol *cr_neuron_look_up(const char *name);     /* a hoc name at top level, or NULL */
cTemplate *cr_neuron_template(const char *name); /* of a built-in class */
const char *cr_neuron_class_name(nrn_vptr vptr); /* the C++ class of an object */

/* Sets the error that this build of NEURON lays out `what` differently from layout.h. */
cr_status cr_neuron_mismatch(cr_error *err, const char *what);

/* Where an argument of the running hoc function points. */
double *cr_neuron_pointer_argument(int position);

/* Calls a function that expects to be called from hoc without arguments. */
void cr_neuron_call(nrn_plain_function *function);

/* Runs `body`, turning an error that NEURON raises into a status. For callers that are not under hoc. */
cr_status cr_neuron_guard(cr_status (*body)(void *context, cr_error *err), void *context, cr_error *err);

static inline Memb_func *cr_neuron_type_at(int type)
{
    return &NRN_AT(*nrn.memb_func, Memb_func, type);
}

static inline NrnThread *cr_neuron_thread(int k)
{
    return &(*nrn.nrn_threads)[k];
}

/* Whether the threads' lists of nodes and instances show the model as it now is. */
static inline bool cr_neuron_lists_are_current(void)
{
    return !*nrn.tree_changed && !*nrn.v_structure_change;
}

/* A thread's instances of a mechanism type, or NULL. */
static inline Memb_list *cr_neuron_memb_list(const NrnThread *thread, int type)
{
    return thread->_ml_list ? thread->_ml_list[type] : NULL;
}
