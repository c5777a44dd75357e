/* The NEURON in this process: its variables and functions, found by name at run time. */
#ifndef CR_NEURON_ABI_LIBRARY_H
#define CR_NEURON_ABI_LIBRARY_H

#include "coreengine/base/error.h"
#include "io/neuron/abi/layout.h"

/* Member, type, and NEURON's name. A C++ method takes its object first, and a result that has a destructor
 * goes through an address passed before that. Any function may throw through our frames. */
/* clang-format off */
#define CR_NEURON_VARIABLES(X) \
    X(t, double, "t") \
    X(dt, double, "dt") \
    X(celsius, double, "celsius") \
    X(secondorder, int, "secondorder") \
    X(stoprun, int, "stoprun") \
    X(home, const char *, "neuron_home") \
    X(built_in_symbols, nrn_symbols *, "hoc_built_in_symlist") \
    X(top_level_symbols, nrn_symbols *, "hoc_top_level_symlist") \
    X(threads, nrn_thread *, "nrn_threads") \
    X(thread_count, int, "nrn_nthread") \
    X(tree_changed, int, "tree_changed") \
    X(structure_changed, int, "v_structure_change") \
    X(diam_changed, int, "diam_changed") \
    X(type_count, int, "n_memb_func") \
    X(types, nrn_array, "memb_func") \
    X(all_instances, nrn_array, "memb_list") \
    X(type_order, short *, "memb_order_") \
    X(is_artificial, short *, "nrn_is_artificial_") \
    X(point_templates, nrn_template **, "nrn_pnt_template_") \
    X(slot_counts, int *, "nrn_prop_dparam_size_") \
    X(mod_texts, const char **, "nrn_nmodl_text_") \
    X(mod_paths, const char **, "nrn_nmodl_filename_") \
    X(opaque_writers, nrn_opaque_function **, "nrn_bbcore_write_") \
    X(opaque_readers, nrn_opaque_function **, "nrn_bbcore_read_") \
    X(watch_allocators, nrn_slots_function **, "nrn_watch_allocate_") \
    X(receivers, nrn_receive_function **, "pnt_receive") \
    X(network, nrn_network *, "net_cvode_instance") \
    X(run_callbacks, nrn_plain_function *, "nrn_allthread_handle") \
    X(uses_i_membrane, bool, "nrn_use_fast_imem") \
    X(uses_bin_queue, bool, "nrn_use_bin_queue_") \
    X(uses_self_queue, int, "nrn_use_selfqueue_") \
    X(uses_cvode, int, "cvode_active_") \
    X(adjusts_states, int, "nrn_netrec_state_adjust") \
    X(multisplit, void *, "nrn_multisplit_setup_") \
    X(splitcell, void *, "nrnmpi_splitcell_compute_") \
    X(extra_equations, nrn_extra_function *, "nrn_nonvint_block") \
    X(transfers, void *, "nrnthread_v_transfer_") \
    X(transfers_between_ranks, void *, "nrnmpi_v_transfer_") \
    X(hand_over, void *, "cellgroups_") \
    X(hand_over_is_direct, bool, "corenrn_direct") \
    X(rank, int, "nrnmpi_myid") \
    X(rank_count, int, "nrnmpi_numprocs") \
    X(aborts_ranks_on_error, int, "nrn_mpiabort_on_error_") \
    X(coreneuron_arguments, nrn_arguments_function *, "nrnpy_nrncore_arg_p_") \
    X(coreneuron_file_mode, nrn_switch_function *, "nrnpy_nrncore_file_mode_value_p_") \
    X(coreneuron_enabled, nrn_switch_function *, "nrnpy_nrncore_enable_value_p_")

#define CR_NEURON_FUNCTIONS(X) \
    X(fail, void, (const char *, const char *), "_Z13hoc_execerrorPKcS0_") \
    X(is_number_argument, int, (int), "_Z17hoc_is_double_argi") \
    X(argument, double *, (int), "_Z10hoc_getargi") \
    X(handle_argument, void, (nrn_slot *, size_t), "_ZN6neuron2oc6detail18hoc_get_arg_helperINS_9container19generic_data_handleEE4implEm") \
    X(object_argument, nrn_object **, (int), "_Z13hoc_objgetargi") \
    X(has_argument, int, (int), "_Z5ifargi") \
    X(fadvance, void, (void), "_Z8fadvancev") \
    X(return_number, void, (double), "_Z12hoc_retpushxd") \
    X(look_up, nrn_symbol *, (const char *, nrn_symbols *), "_Z16hoc_table_lookupPKcP7Symlist") \
    X(execute, int, (const char *, nrn_object *), "_Z11hoc_obj_runPKcP6Object") \
    X(call, void, (nrn_symbol *, int), "nrn_function_call") \
    X(call_guarded, int, (nrn_symbol *, int, char *, size_t), "nrn_function_call_nothrow") \
    X(pop_number, double, (void), "nrn_double_pop") \
    X(register_function, void, (nrn_plain_function *, const char *, int), "nrn_register_function") \
    X(object_name, char *, (nrn_object *), "_Z15hoc_object_nameP6Object") \
    X(resize_vector, void, (nrn_vector *, int), "_Z13vector_resizeP8IvocVecti") \
    X(append_to_vector, void, (nrn_vector *, double), "_Z13vector_appendP8IvocVectd") \
    X(set_up_topology, void, (void), "_Z14setup_topologyv") \
    X(set_up_threads, void, (void), "_Z15v_setup_vectorsv") \
    X(set_up_geometry, void, (void), "_Z11recalc_diamv") \
    X(set_up_solver, void, (void), "_Z18nrn_solver_preparev") \
    X(sort_data, void, (void **), "_Z39nrn_ensure_model_data_are_sorted_opaquev") \
    X(release_sorted, void, (void **), "_ZN6neuron25opaque_model_sorted_tokenD1Ev") \
    X(check_tables, void, (void *), "_Z22nrn_thread_table_checkRKN6neuron18model_sorted_tokenE") \
    X(has_no_linear_mechanism, int, (void), "_Z20nrndae_list_is_emptyv") \
    X(node_a, double *, (nrn_thread *), "_ZN9NrnThread14node_a_storageEv") \
    X(node_b, double *, (nrn_thread *), "_ZN9NrnThread14node_b_storageEv") \
    X(node_area, double *, (nrn_thread *), "_ZN9NrnThread17node_area_storageEv") \
    X(node_v, double *, (nrn_thread *), "_ZN9NrnThread20node_voltage_storageEv") \
    X(node_i_membrane, double *, (nrn_thread *), "_ZN9NrnThread20node_sav_rhs_storageEv") \
    X(section_length, double, (nrn_section *), "_Z14section_lengthP7Section") \
    X(is_ion, int, (int), "_Z10nrn_is_ioni") \
    X(valence, double, (nrn_symbol *), "_Z14nrn_ion_chargeP6Symbol") \
    X(field_count, int, (int), "_ZN6neuron9mechanism15get_field_countIdEEii") \
    X(field_lengths, const int *, (int), "_ZN6neuron9mechanism14get_array_dimsIdEEPKii") \
    X(field_data, double *const *, (int), "_ZN6neuron9mechanism13get_data_ptrsIdEEPKPT_i") \
    X(describe_column, void, (nrn_column_info **, const void *), "_ZN6neuron9container5utils19find_container_infoEPKv") \
    X(row_of, size_t, (nrn_prop *), "_ZN6neuron9mechanism4_get12_current_rowEP4Prop") \
    X(field_of, double *, (nrn_prop *, int, int), "_Z27_nrn_mechanism_access_paramP4Propii") \
    X(random_index, uint32_t, (void), "_Z25nrnran123_get_globalindexv") \
    X(stream_ids, void, (void *, uint32_t *, uint32_t *, uint32_t *), "_Z17nrnran123_getids3P15nrnran123_StatePjS1_S1_") \
    X(stream_position, void, (void *, uint32_t *, char *), "_Z16nrnran123_getseqP15nrnran123_StatePjPc") \
    X(name_stream, void, (void *, uint32_t, uint32_t, uint32_t), "_Z16nrnran123_setidsP15nrnran123_Statejjj") \
    X(move_stream, void, (void *, double), "_Z16nrnran123_setseqP15nrnran123_Stated") \
    X(scop_random, double, (void), "_Z11scop_randomv") \
    X(presyns, nrn_array *, (void), "_Z22net_cvode_instance_pslv") \
    X(presyn_of_gid, nrn_presyn *, (int), "_Z20nrn_gid2outputpresyni") \
    X(record_spike, void, (nrn_presyn *, double), "_ZN6PreSyn6recordEd") \
    X(send_spike, void, (nrn_presyn *, double, nrn_network *, nrn_thread *), "_ZN6PreSyn4sendEdP8NetCvodeP9NrnThread") \
    X(queue, nrn_queue *, (nrn_thread *), "_Z30net_cvode_instance_event_queueP9NrnThread") \
    X(flush_into_queue, void *, (nrn_thread *), "_Z23nrn_interthread_enqueueP9NrnThread") \
    X(visit_queue, void, (nrn_queue *, void (*)(nrn_queued *, int)), "_ZN6TQueue15forall_callbackEPFvPK6TQItemiE") \
    X(dequeue, void, (nrn_queue *, nrn_queued *), "_ZN6TQueue6removeEP6TQItem") \
    X(enqueue, void *, (nrn_queue *, double, void *), "_ZN6TQueue6insertEdPv") \
    X(enqueue_in_bin, void *, (nrn_queue *, double, void *), "_ZN6TQueue11enqueue_binEdPv") \
    X(deliver_due_events, void, (nrn_thread *), "_Z18nrn_deliver_eventsP9NrnThread") \
    X(net_send, void, (nrn_slot *, double *, nrn_point *, double, double), "_Z12nrn_net_sendPvPdP13Point_processdd") \
    X(deliver_self_event, void, (nrn_self_event *, nrn_network *), "_ZN9SelfEvent16call_net_receiveEP8NetCvode") \
    X(clear_watches, void, (void), "_Z15nrn_watch_clearv") \
    X(activate_watch, void, (nrn_slot *, double (*)(nrn_point *), int, nrn_point *, int, double), "_Z19_nrn_watch_activatePN6neuron9container19generic_data_handleEPFdP13Point_processEiS4_id") \
    X(pattern_of, nrn_pattern *, (nrn_slot *), "_Z24nrn_patternstim_info_refPN6neuron9container19generic_data_handleE") \
    X(exchange_spikes, void, (nrn_thread *), "_Z18nrn_spike_exchangeP9NrnThread") \
    X(schedule_exchange, void, (void), "_Z23nrn_spike_exchange_initv") \
    X(step_seconds, double, (nrn_parallel_context *), "_ZN3BBS10integ_timeEv") \
    X(subworld, void, (int *, int *, int *, int *, int *), "nrn2core_subworld_info") \
    X(end_hand_over, void, (void), "part2_clean") \
    X(print_cell_state, void, (int, const char *), "_Z15nrn_prcellstateiPKc")

#define CR_NEURON_CLASSES(X) \
    X(netcon, "_ZTV6NetCon") \
    X(presyn, "_ZTV6PreSyn") \
    X(self_event, "_ZTV9SelfEvent") \
    X(hoc_event, "_ZTV8HocEvent") \
    X(exchange_event, "_ZTV11NetParEvent") \
    X(tape_event, "_ZTV15PlayRecordEvent") \
    X(watch, "_ZTV14WatchCondition") \
    X(time_record, "_ZTV10TvecRecord") \
    X(step_record, "_ZTV10YvecRecord") \
    X(interval_record, "_ZTV11VecRecordDt") \
    X(listed_record, "_ZTV17VecRecordDiscrete") \
    X(step_play, "_ZTV11VecPlayStep") \
    X(continuous_play, "_ZTV17VecPlayContinuous")
/* clang-format on */

typedef void nrn_plain_function(void);
typedef int nrn_switch_function(void);
typedef char *nrn_arguments_function(double tstop); /* the caller frees the result */
typedef void nrn_slots_function(nrn_slot *slots);
typedef void nrn_receive_function(nrn_point *point, double *weights, double flag);
typedef int nrn_extra_function(int method, int size, double *first, double *second, int thread);

/* NOLINTBEGIN(bugprone-macro-parentheses): these are declarations */
#define CR_DECLARE_VARIABLE(member, type, name) type *member;
#define CR_DECLARE_FUNCTION(member, result, arguments, name) result(*member) arguments;
#define CR_DECLARE_CLASS(member, name) nrn_class member;
/* NOLINTEND(bugprone-macro-parentheses) */

typedef struct {
    CR_NEURON_VARIABLES(CR_DECLARE_VARIABLE)
    CR_NEURON_FUNCTIONS(CR_DECLARE_FUNCTION)
    struct {
        CR_NEURON_CLASSES(CR_DECLARE_CLASS)
    } classes;

    /* Variables that NEURON does not export; NULL if its library has been stripped. */
    nrn_array **step_callbacks, **random_plays, **built_channels;
    nrn_array *extra_equation_list;
    nrn_array *transfer_targets, *transfer_target_ids, *transfer_nodes, *transfer_source_ids;
    nrn_transfer_fields *transfer_fields;
    bool *transfers_are_set_up;
    nrn_frame **frames, **top_frame; /* the first frame is not used */
    uint32_t *scop_state;
    int *fstim_count, *fsyn_count, *fclamp_count;
} cr_neuron;

/* A process has one NEURON. Valid once cr_neuron_bind has succeeded. */
extern cr_neuron nrn;

/* Finds NEURON, and refuses a version or a layout that we do not know. Later calls cost nothing. */
cr_status cr_neuron_bind(cr_error *err);

void *cr_neuron_symbol(const char *name);           /* NULL if NEURON does not export it */
nrn_symbol *cr_neuron_look_up(const char *name);    /* a hoc name at top level, or NULL */
nrn_template *cr_neuron_template(const char *name); /* of a built-in class */
const char *cr_neuron_class_name(nrn_class class_);
cr_status cr_neuron_mismatch(cr_error *err,
                             const char *what); /* reports a layout that is not as we know it */

/* Where an argument of the running hoc function points. */
double *cr_neuron_pointer_argument(int position);

/* Calls a function that expects to be called from hoc without arguments. */
void cr_neuron_call(nrn_plain_function *function);

/* Runs `body`, turning an error that NEURON raises into a status. For callers that are not under hoc. */
cr_status cr_neuron_guard(cr_status (*body)(void *context, cr_error *err), void *context, cr_error *err);

static inline nrn_type *cr_neuron_type_at(int type)
{
    return &NRN_AT(*nrn.types, nrn_type, type);
}

static inline nrn_thread *cr_neuron_thread(int k)
{
    return &(*nrn.threads)[k];
}

#endif
