/* How NEURON's objects lie in memory, on 64-bit Linux with libstdc++. No other file knows an offset.
 *
 * Types and members have the names that they have in NEURON's source, whose files each heading gives. A base
 * class is the member `base`, and `rest` and `skipped` stand for members that we do not use. A struct ends
 * after the last member that we use, unless NEURON keeps it in arrays or we make one. library.c checks the
 * layouts against objects whose contents are known. */
#pragma once

#include "io/neuron/abi/versions.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- The C++ library ---- */
typedef struct {
    char *begin, *end, *capacity;
} std_vector;

#define NRN_COUNT(array, type) ((size_t)((array).end - (array).begin) / sizeof(type))
#define NRN_AT(array, type, k) (((type *)(array).begin)[k])

typedef struct {
    size_t length;
    const char *text;
} std_string_view;

typedef struct {
    void *words[4];
} std_string;

/* The first word of an object with virtual functions. It identifies the object's class. */
typedef const void *nrn_vptr;

/* Where a vptr points within the symbol of its vtable, in bytes: past an offset and the std::type_info. */
enum { NRN_VTABLE_HEADER = 2 * sizeof(void *) };

/* The mangled name of a class, from its std::type_info. */
#define NRN_TYPEID_NAME(vptr) (((const char *const *const *)(vptr))[-1][1])

/* The control block of a std::shared_ptr. */
typedef struct {
    nrn_vptr vptr;
    int use_count;
} std_shared_count;

/* ---- The interpreter: oc/hocdec.h, oc/hoclist.h, oc/code.cpp, ivoc/ivocvect.h ---- */

/* An item of a circular list. The list itself is an item without an element. */
typedef struct hoc_Item {
    void *element;
    struct hoc_Item *next;
} hoc_Item;

typedef struct {
    struct Symbol *first;
} Symlist;

/* The body of a function: built in (pf), a built-in method (pfd_vp), or compiled hoc code (in). */
typedef struct {
    union {
        void (*pf)(void);
        double (*pfd_vp)(void *object);
        void **in;
    };             /* defn */
    size_t size;   /* words of code */
    Symlist *list; /* local variables */
    int nauto, nobjauto;
} Proc;

/* A hoc class, with its `count` objects in `olist`. */
typedef struct {
    struct Symbol *sym;
    Symlist *symtable;
    int dataspace_size, is_point_;
    void *init, *unref;
    int index, count;
    hoc_Item *olist;
} cTemplate;

typedef struct {
    void *a_varn;
    int nsub, refcount;
    int sub; /* the length of the first dimension */
} Arrayinfo;

/* Symbol.subtype of a built-in double, and a bit in that of a built-in class. */
enum { NRN_USERDOUBLE = 2, NRN_CPLUSOBJECT = 16 };

typedef struct Symbol {
    const char *name;
    short type, subtype, cpublic, defined_on_the_fly;
    union {
        double *pval;
        const char *cstr;
        Proc *u_proc;
        cTemplate *ctemplate;
        int oboff;
        struct Symbol **ppsym; /* a mechanism's s_varn range variables */
        struct {
            short type;
            int index;
        } rng;
    }; /* u */
    unsigned s_varn;
    Arrayinfo *arayinfo;
    void *extra;
    struct Symbol *next;
} Symbol;

/* A hoc call in progress; `sp` is the function called. */
typedef struct {
    Symbol *sp;
    void *rest[6];
} Frame;

typedef struct {
    int refcount, index;
    void *this_pointer; /* the C++ object, if the class is built in */
    cTemplate *ctemplate;
    void *aliases, *itm_me, *secelm_, *observers;
} Object;

/* hoc's Vector. */
typedef struct {
    Object *obj_;
    char *label_;
    std_vector vec_; /* of double */
} IvocVect;

#define NRN_VECTOR_SIZE(vector) NRN_COUNT((vector)->vec_, double)
#define NRN_VECTOR_DATA(vector) ((double *)(vector)->vec_.begin)

/* ---- Random numbers: gnu/Rand.hpp and the headers beside it ---- */

/* A Random123 stream: gnu/nrnran123.cpp. */
typedef struct {
    uint32_t c[4]; /* seq, id3, id1, id2 */
    uint32_t r[4]; /* the block */
    char which_;
} nrnran123_State;

/* A generator. The union holds the members of the subclasses. */
typedef struct {
    nrn_vptr vptr;
    union {
        nrnran123_State *s_; /* NrnRandom123: its stream */
        struct {
            uint32_t ihigh_, orig_, ilow_;
        } MCellRan4;
    };
} RNG;

/* A distribution. The union holds the members of the subclasses. */
typedef struct {
    nrn_vptr vptr;
    RNG *pGenerator;
    union {
        double pMean; /* NegativeExpntl and Poisson */
        struct {
            double pLow, pHigh, delta;
        } Uniform;
        struct {
            long pLow, pHigh;
            double delta;
        } DiscreteUniform;
        struct {
            int pN;
            double pU;
        } Binomial;
        struct {
            char haveCachedNormal;
            double cachedNormal, pMean, pVariance, pStdDev;
        } Normal; /* and LogNormal */
    };
} Random;

/* hoc's Random. */
typedef struct {
    RNG *gen;
    Random *rand;
    int type_;
    Object *obj_;
} Rand;

/* ---- References to data: neuron/container/ ---- */

#if CR_NEURON_8
typedef struct {
    void *m_container; /* a plain address */
} data_handle;

typedef union {
    void *m_container;
    int integer;
    double number;
} Datum;

#define NRN_ADDRESS(handle) ((double *)(handle).m_container)
#else
/* A reference to a double that stays valid when NEURON sorts its columns. If m_offset is NULL, m_container
 * (m_container_or_raw_ptr) is the double's address. Otherwise it points to the column's address, and m_offset
 * to the row. m_offset is a std::shared_ptr, and m_offset_owner its std_shared_count. */
typedef struct {
    const size_t *m_offset;
    void *m_offset_owner;
    void *m_container;
    int m_array_dim, m_array_index;
} data_handle;

/* The destructor of a handle whose row has another owner. */
static inline void cr_neuron_drop_handle(void *m_offset_owner)
{
    if (m_offset_owner)
        ((std_shared_count *)m_offset_owner)->use_count--;
}

/* An entry of an instance's dparam array (generic_data_handle): a data_handle, an address, or a number
 * stored in the bytes of m_container. */
typedef struct {
    const size_t *m_offset;
    void *m_offset_owner;
    union {
        void *m_container;
        int integer;
        double number;
    };
    const void *m_type;
    int m_array_dim, m_array_index;
} Datum;

static inline double *nrn_address(const size_t *row, void *container, int array_dim, int array_index)
{
    if (!row)
        return container;
    if (*row == SIZE_MAX || !*(double **)container)
        return NULL;
    return *(double **)container + *row * (size_t)array_dim + array_index;
}

/* Where a data_handle or a Datum points; NULL if it is unset or its target is gone. */
#define NRN_ADDRESS(handle)                                                                                  \
    nrn_address((handle).m_offset, (handle).m_container, (handle).m_array_dim, (handle).m_array_index)
#endif

/* hoc's PtrVector (ivoc/ocptrvector.h). */
typedef struct {
    nrn_vptr vptr;
    std_vector pd_; /* of data_handle */
} OcPtrVector;

/* An entry of the list of Random.play (ivoc/ivocrand.cpp). */
typedef struct {
    nrn_vptr vptr, resource_vptr;
    unsigned refcount_;
    Rand *r_;
    data_handle px_;
} RandomPlay;

/* Python's hoc.HocObject (nrnpython/nrnpy_hoc.cpp). A _ref_ has this type_. */
enum { NRN_PY_SCALAR_POINTER = 9 };

typedef struct {
    void *ob_base[2];
    Object *ho_;
    data_handle px_;
    Symbol *sym_;
    void *iteritem_;
    int nindex_, *indices_;
    int type_;
} PyHocObject;

/* The description of a column. Its vtable begins with the two destructors; `destroy` also frees it. */
typedef struct storage_info {
    const struct {
        void (*destruct)(struct storage_info *);
        void (*destroy)(struct storage_info *);
        std_string_view (*container)(const struct storage_info *);
        std_string_view (*field)(const struct storage_info *);
        size_t (*size)(const struct storage_info *);
    } * vptr;
} storage_info;

/* ---- Cells and mechanisms: nrnoc/section.h, membfunc.h, nrnoc_ml.h, multicore.h ---- */

/* Mechanism types. */
enum { NRN_VOLTAGE = -1, NRN_MORPHOLOGY = 2, NRN_CAP = 3, NRN_PAS = 4, NRN_EXTRACELL = 5 };

/* Values of Memb_func.dparam_semantics, from name_to_negint in nrnoc/init.cpp. */
enum {
    NRN_DPARAM_NETSEND = -4,
    NRN_DPARAM_POINTER = -5,
    NRN_DPARAM_PNTPROC = -6,
    NRN_DPARAM_BBCOREPOINTER = -7,
    NRN_DPARAM_WATCH = -8,
    NRN_DPARAM_DIAM = -9,
    NRN_DPARAM_RANDOM = -11
};

/* Indices into the dparam of a section's own Prop, and of an ion. */
enum { NRN_SECTION_RALLBRANCH = 4, NRN_ION_STYLE = 0 };

/* The method of nrn_nonvint_block that counts its states (nrnoc/nonvintblock.h). */
enum { NRN_NONVINT_ODE_COUNT = 5 };

/* An instance of a mechanism. */
#if CR_NEURON_8
typedef struct Prop {
    struct Prop *next;
    short _type, unused1;
    int param_size;
    double *param;
    Datum *dparam;
} Prop;
#else
typedef struct Prop {
    struct Node *node;
    struct Prop *next;
    short _type;
    int dparam_size;
    Datum *dparam;
} Prop;
#endif

typedef struct Section {
    int refcount;
    short nnode; /* nseg + 1 */
    struct Section *parentsec, *child, *sibling;
    struct Node *parentnode;
    struct Node **pnode;
    int order;
    short recalc_area_, volatile_mark;
    void *volatile_ptr;
    short npt3d, pt3d_bsize;
    void *pt3d, *logical_connection;
    Prop *prop;
} Section;

/* A node's extracellular layers (nrnoc/section_fwd.hpp). The three arrays follow each other. */
typedef struct {
#if CR_NEURON_8
    double *param;
#else
    std_vector param;
#endif
    double *v, *_a, *_b; /* per layer */
} Extnode;

typedef struct Node {
#if CR_NEURON_8
    double *_v, _area, _rinv, _v_temp, *_d, *_rhs, *_a_matelm, *_b_matelm;
#else
    struct {
        const size_t *row; /* among all nodes */
        void *row_owner, *storage;
    } _node_handle;
    double _rinv;
    double *_a_matelm, *_b_matelm, *_d_matelm;
#endif
    int eqn_index_;
    Prop *prop;
    Section *child, *sec;
    struct Node *_classical_parent;
    struct NrnThread *_nt;
    Extnode *extnode;
    int v_node_index, sec_node_index_;
} Node;

/* A thread's instances of a mechanism. They are the rows from m_storage_offset on in its columns. */
typedef struct {
    Node **nodelist;
    int *nodeindices;
#if CR_NEURON_8
    double **data;
    Datum **pdata;
    Prop **prop;
    Datum *_thread;
    int nodecount;
#else
    Datum **pdata;
    Prop **prop;
    Datum *_thread;
    int nodecount;
    void *m_storage;
    size_t m_storage_offset;
    bool m_owns_nodes;
#endif
} Memb_list;

/* `token` is a model_sorted_token. */
typedef void nrn_mechanism_function(const void *token, struct NrnThread *thread, Memb_list *list, int type);

/* A mechanism type. */
typedef struct {
    void (*alloc)(Prop *);
    nrn_mechanism_function *current, *jacob, *state;
#if CR_NEURON_8
    void *initialize;
#endif
    void *destructor;
    Symbol *sym;
    int (*ode_count)(int type);
    void *ode_map;
    nrn_mechanism_function *ode_spec, *ode_matsol, *ode_synonym;
    void *singchan_;
    int vectorized, thread_size_;
    void *thread_mem_init_, *thread_cleanup_, *thread_table_check_;
#if CR_NEURON_8
    void *_update_ion_pointers;
#endif
    int is_point;
    void *hoc_mech, *setdata_;
    int *dparam_semantics;
#if !CR_NEURON_8
    void *parm_default, *m_initialize;
#endif
} Memb_func;

/* The entry of Memb_list._thread in which nocmodl keeps file-level LOCALs: the last, or the one before that
 * if the file also has GLOBALs for each thread (the static _thread1data). */
#define NRN_THREAD_LOCALS(memb_func, has_thread1data) ((memb_func)->thread_size_ - 1 - !!(has_thread1data))
#define NRN_THREAD_GLOBALS(memb_func) ((memb_func)->thread_size_ - 1) /* the entry with those GLOBALs */

typedef struct NrnThread {
    double _t, _dt, cj;
    void *tml;
    Memb_list **_ml_list; /* by type; NULL for artificial cells */
    int ncell, end, id, _stop_stepping,
        _ecell_child_cnt; /* `end` nodes, of which the first ncell are roots */
#if CR_NEURON_8
    double *_actual_rhs, *_actual_d, *_actual_a, *_actual_b, *_actual_v, *_actual_area;
    int *_v_parent_index;
    Node **_v_node, **_v_parent;
    void *_sp13mat;
    Memb_list *_ecell_memb_list;
    void *_ecell_children;
    struct {
        double *_nrn_sav_rhs;
    } * _nrn_fast_imem;
    void *rest[9];
#else
    size_t _node_data_offset;
    int *_v_parent_index;
    Node **_v_node, **_v_parent;
    void *_sp13_rhs, *_sp13mat;
    Memb_list *_ecell_memb_list;
    void *rest[10];
#endif
} NrnThread;

typedef struct {
    Section *sec;
    Node *node;
    Prop *prop;
    Object *ob;
    struct PreSyn *presyn_;
    void *nvi_;
    NrnThread *_vnt;
} Point_process;

/* A MOD file's bbcore_write or bbcore_read. */
#if CR_NEURON_8
typedef void bbcore_write_t(double *doubles, int *ints, int *double_offset, int *int_offset, double *values,
                            Datum *dparam, Datum *thread_data, NrnThread *thread);
#else
typedef void bbcore_write_t(double *doubles, int *ints, int *double_offset, int *int_offset, Memb_list *list,
                            size_t instance, Datum *dparam, Datum *thread_data, double *globals,
                            NrnThread *thread);
#endif

/* An axis of a FuncTable. */
typedef struct {
    int nsize;
    double *argvec; /* NULL: evenly spaced */
    double min, max, frac;
} TableArg;

/* The data of a FUNCTION_TABLE (oc/functabl.cpp). A constant one has `table` pointing to `value`. */
typedef struct {
    double *table;
    TableArg *targs;
    double value;
} FuncTable;

/* Info in nrnoc/pattern.mod: `size` spikes, of which `index` is the next. */
typedef struct {
    int size;
    double *tvec;
    int *gidvec;
    int index;
} PatternStim_Info;

/* An entry of non_vsrc_update_info_ (nrniv/partrans.cpp), the map of the source_vars that
 * are not voltages. */
#if CR_NEURON_8
typedef struct non_vsrc_entry {
    int color;
    struct non_vsrc_entry *parent, *left, *right;
    int sgid, type, index;
} non_vsrc_entry;

typedef struct {
    void *compare;
    int color;
    non_vsrc_entry *root;
} non_vsrc_map;
#else
typedef struct non_vsrc_entry {
    struct non_vsrc_entry *next;
    int sgid, type, field, array_index;
} non_vsrc_entry;

typedef struct {
    void *buckets;
    size_t bucket_count;
    non_vsrc_entry *first;
} non_vsrc_map;
#endif

/* ---- Split cells: nrniv/multisplit.cpp, multisplitcontrol.h ---- */

/* A piece of a cell, with one or two nodes at which it is cut, and their split ids. */
typedef struct {
    Node *nd[2];
    int sid[2];
} MultiSplit;

typedef struct {
    nrn_vptr vptr;
    void *skipped[18];            /* narea2buf_ to classical_root_to_multisplit_ */
    std_vector *multisplit_list_; /* of MultiSplit * */
    int nth_;
} MultiSplitControl;

/* ---- The channel builder: nrniv/kschan.h ---- */

enum { NRN_KS_RATES, NRN_KS_INF_TAU, NRN_KS_LIGAND_OUTSIDE, NRN_KS_LIGAND_INSIDE }; /* KSTransition.type_ */
enum { NRN_KS_GHK = 2 };                                                            /* KSChan.cond_model_ */

/* The field of a channel's first state. Before it are gmax, e (if there is no ion), g and i. */
#define NRN_KS_FIRST_STATE(channel) ((channel)->ion_sym_ ? 3 : 4)

typedef struct {
    nrn_vptr vptr;
    IvocVect *gp_;               /* parameters */
    double vmin_, vmax_, dvinv_; /* of a KSChanTable: its range (mV) and 1 / spacing */
} KSChanFunction;

typedef struct {
    nrn_vptr vptr;
    Object *obj_;
    int index_, src_, target_;
    void *ks_;
    KSChanFunction *f0, *f1; /* the forward and backward rates, or the steady state and the time constant */
    int type_, ligand_index_, pd_index_, stoichiom_;
    double *inftab_, *tautab_;
    int size1_; /* intervals in the two tables */
} KSTransition;

typedef struct {
    nrn_vptr vptr;
    void *obj_, *ks_;
    int index_, sindex_, nstate_, power_;
} KSGateComplex;

typedef struct {
    nrn_vptr vptr;
    double f_; /* the fraction of the conductance that is open in this state */
    std_string name_;
    int index_;
    void *ks_, *obj_;
} KSState;

/* States and transitions of Hodgkin-Huxley gates come before those of kinetic schemes. */
typedef struct {
    nrn_vptr vptr;
    int state_size_, gate_size_, trans_size_;
    bool is_point_, is_single_;
    int pointtype_, mechtype_;
    std_string name_, ion_;
    double gmax_deflt_, erev_deflt_;
    int cond_model_;
    void *iv_relation_;
    int ngate_, ntrans_, ivkstrans_, iligtrans_; /* ivkstrans_ is the first transition of a kinetic scheme */
    int nhhstate_, nksstate_, nstate_;
    KSState *state_;
    KSGateComplex *gc_;
    KSTransition *trans_;
    Symbol *ion_sym_;
    int nligand_;
    Symbol **ligands_;
    void *skipped[8]; /* obj_ to diag_ */
    int dsize_, psize_, soffset_, gmaxoffset_, ppoff_;
    double vmin_, vmax_, dvinv_, dtsav_;
    int hh_tab_size_;
    bool usetable_;
} KSChan;

/* ---- Events: nrncvode/netcon.h, tqueue.hpp, netcvode.h ---- */

typedef struct {
    nrn_vptr vptr;
    double delay_;
    struct PreSyn *src_;
    Point_process *target_;
    double *weight_;
    Object *obj_;
    int cnt_; /* of weights */
    bool active_;
} NetCon;

typedef struct {
    nrn_vptr vptr;
    double valold_, told_, valthresh_;
    void *qthresh_;
    bool flag_; /* above the threshold */
} ConditionEvent;

/* A spike source: a threshold on thvar_, the point process osrc_, or a gid of another rank. */
typedef struct PreSyn {
    ConditionEvent base;
    std_vector dil_; /* of NetCon * */
    double threshold_, delay_;
    data_handle thvar_;
    Object *osrc_;
    Section *ssrc_;
    IvocVect *tvec_, *idvec_; /* where NetCon.record puts spikes */
    void *stmt_;              /* the callback of NetCon.record */
    NrnThread *nt_;
#if CR_NEURON_8
    void *hi_;
#endif
    void *hi_th_;
    long hi_index_;
    int use_min_delay_; /* all NetCons have delay_, so a spike is queued once for them all */
    int rec_id_, output_index_, gid_;
    void *rest[3];
} PreSyn;

typedef struct HTList {
    nrn_vptr vptr;
    void *_object;
    struct HTList *_next, *_prev; /* NULL, or the link itself, outside a list */
} HTList;

typedef struct {
    ConditionEvent base;
    HTList link; /* the second base class */
    double nrflag_;
    Point_process *pnt_;
    double (*c_)(Point_process *);
} WatchCondition;

typedef struct {
    nrn_vptr vptr;
    double flag_;
    Point_process *target_;
    double *weight_;
    Datum *movable_; /* the target's netsend dparam, which holds the TQItem for net_move */
} SelfEvent;

/* A callback of CVode.event. */
typedef struct {
    nrn_vptr vptr;
    void *stmt_;
    Object *ppobj_;
} HocEvent;

/* An entry of a queue: the event data_, due at t_ (ms). */
typedef struct {
#if CR_NEURON_8
    nrn_vptr vptr;
#endif
    nrn_vptr *data_;
    double t_;
    void *left_, *right_, *parent_;
    int cnt_; /* -1 outside the bin queue */
} TQItem;

typedef struct {
    nrn_vptr vptr;
    int nfenq, nfdeq, nfrem;
    double tt_; /* when the current bin starts (ms) */
} BinQ;

typedef struct {
    nrn_vptr vptr;
    int nshift_;
    void *sptree_;
    BinQ *binq_;
} TQueue;

/* Of PlayRecord *. NEURON 8's has a gap of size_ - count_ items at free_ (ivos/OS/list.h). */
#if CR_NEURON_8
typedef struct {
    void **items_;
    long size_, count_, free_;
} nrn_play_list;
#else
typedef std_vector nrn_play_list;
#endif

typedef struct {
    nrn_vptr vptr;
    nrn_play_list *fixed_play_, *fixed_record_; /* as of the last finitialize */
#if CR_NEURON_8
    char solver_settings[104];
#else
    char tolerances[48];
    int stiff_; /* 2 if the solve includes the mechanisms' states */
    char solver_settings[52];
#endif
    nrn_play_list *prl_;
    IvocVect *vec_event_store_; /* CVode.store_events */
#if CR_NEURON_8
    void *hdp_;
#endif
    void *gcv_, *psl_;
} NetCvode;

/* An entry of fstim (nrnoc/fstim.cpp), and one of fsyn (synapse.cpp). It is in use if it has a section. */
typedef struct {
    double loc, delay, duration, mag, mag_seg;
    Node *pnd;
    Section *sec;
} fstim_Stimulus;

typedef struct {
    double loc, delay, duration, mag, erev, mag_seg, g;
    Node *pnd;
    Section *sec;
} fsyn_Stimulus;

/* hoc's ParallelContext (parallel/bbs.h, bbsimpl.h). Times are in seconds. */
typedef struct {
    nrn_vptr vptr;
    struct {
        nrn_vptr vptr;
        int runworker_called_, working_id_, n_;
        double wait_time_, integ_time_;
    } * impl_;
} BBS;

#if !CR_NEURON_8
/* ---- An integrator: nrncvode/cvodeobj.h ---- */

typedef struct CvMembList {
    struct CvMembList *next;
    std_vector ml; /* Memb_list: one, or with the local step one for each stretch of the cell's instances */
    int index;
} CvMembList;

typedef struct {
    nrn_vptr vptr;
    std_vector no_cap_indices_, no_cap_child_indices_;
    CvMembList *cv_memb_list_, *cmlcap_, *cmlext_, *no_cap_memb_;
    void *before_breakpoint_, *after_solve_, *before_step_;
    int rootnode_begin_index_, rootnode_end_index_, vnode_begin_index_, vnode_end_index_;
    void *psl_th_, *watch_list_;
    std_vector pv_, pvdot_; /* double *: where each state and its derivative are kept */
    int nvoffset_, nvsize_, neq_v_, nonvint_offset_, nonvint_extra_offset_;
    void *play_, *record_;
} CvodeThreadData;

typedef struct {
    nrn_vptr vptr;
    char progress[120];
    CvodeThreadData *ctd_;
    NrnThread *nth_; /* with the local step */
    int nctd_;
    void *nthsizes_;
    NetCvode *ncv_;
} Cvode;
#endif

/* ---- CVode's serial vectors: sundials/shared/nvector.h, nvector_serial.h ---- */

typedef struct {
    struct {
        long length;
        int own_data;
        double *data;
    } * content;
    const struct {
        void *skipped[5];
        const void *nvlinearsum;
    } * ops;
} * N_Vector;

/* ---- Vector.record and Vector.play: nrncvode/vrecitem.h ---- */

typedef struct {
    nrn_vptr vptr;
    data_handle pd_; /* the variable; a dummy for a statement and in a TvecRecord */
    void *ppobj_, *cvode_;
    int ith_;     /* the thread */
    IvocVect *y_; /* the first member of every subclass that we use; t_ in a TvecRecord */
} PlayRecord;

typedef struct {
    nrn_vptr vptr;
    PlayRecord *plr_;
} PlayRecordEvent;

typedef struct {
    PlayRecord base;
    double dt_;
    PlayRecordEvent *e_;
} VecRecordDt;

typedef struct {
    PlayRecord base;
    IvocVect *t_;
    PlayRecordEvent *e_;
} VecRecordDiscrete;

typedef struct {
    PlayRecord base;
    IvocVect *t_; /* NULL: every dt_ */
    double dt_;
    int current_index_;
    PlayRecordEvent *e_;
    void *si_; /* the statement, if it plays into one */
} VecPlayStep;

typedef struct {
    PlayRecord base;
    IvocVect *t_, *discon_indices_;
    int last_index_, discon_index_, ubound_index_;
    PlayRecordEvent *e_;
    void *si_; /* the statement, if it plays into one */
} VecPlayContinuous;

_Static_assert(CR_NEURON_8 ? sizeof(Memb_func) == 176 && sizeof(NrnThread) == 240
                           : sizeof(Datum) == 40 && sizeof(data_handle) == 32 && sizeof(Memb_list) == 72 &&
                                 sizeof(Memb_func) == 176 && sizeof(NrnThread) == 200 &&
                                 offsetof(PreSyn, gid_) == 196 && offsetof(Node, sec_node_index_) == 116,
               "NEURON's layouts are known for 64-bit Linux only");
