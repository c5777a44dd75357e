/* How NEURON 9.0's objects lie in memory, on 64-bit Linux with libstdc++. Most of them are private to NEURON,
 * and no other file knows an offset. A struct ends after the last member that we use, unless NEURON keeps it
 * in arrays. library.c checks these against objects whose contents are known. */
#ifndef CR_NEURON_ABI_LAYOUT_H
#define CR_NEURON_ABI_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* std::vector. */
typedef struct {
    char *begin, *end, *capacity;
} std_vector;

#define NRN_COUNT(array, type) ((size_t)((array).end - (array).begin) / sizeof(type))
#define NRN_AT(array, type, k) (((type *)(array).begin)[k])

/* The start of any object with virtual functions. */
typedef const void *nrn_vptr;

/* ---- The interpreter ---- */

typedef struct hoc_Item {
    void *element;
    struct hoc_Item *next;
} hoc_Item; /* a ring; the list itself is a member without an element */

typedef struct {
    struct Symbol *first;
} Symlist;

typedef struct {
    union {
        void (*pf)(void);
        double (*pfd_vp)(void *object);
        void **in;
    };
    size_t size; /* words of code */
    Symlist *list;
    int nauto, nobjauto;
} Proc;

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
    int sub;
} Arrayinfo;

enum { NRN_USERDOUBLE = 2 }; /* a subtype */

typedef struct Symbol {
    const char *name;
    short type, subtype, cpublic, defined_on_the_fly;
    union {
        double *pval;
        const char *cstr;
        Proc *u_proc;
        cTemplate *ctemplate;
        int oboff;
    };
    unsigned s_varn;
    Arrayinfo *arayinfo;
    void *extra;
    struct Symbol *next;
} Symbol;

/* A call in progress. */
typedef struct {
    Symbol *sp;
    void *rest[6];
} Frame;

typedef struct {
    int refcount, index;
    void *this_pointer;
    cTemplate *ctemplate;
} Object;

typedef struct {
    Object *obj_;
    char *label_;
    std_vector vec_;
} IvocVect;

typedef struct {
    nrn_vptr vptr;
    union {
        void *s_;
        struct {
            uint32_t ihigh_, orig_, ilow_;
        } MCellRan4;
    };
} RNG;

typedef struct {
    nrn_vptr vptr;
    RNG *pGenerator;
    union {
        double pMean;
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
        } Normal;
    };
} Random;

typedef struct {
    RNG *gen;
    Random *rand;
    int type_;
    Object *obj_;
} Rand;

/* ---- References to data ---- */

/* What a handle's `row_owner` leads to. */
typedef struct {
    nrn_vptr vptr;
    int use_count;
} std_shared_count;

/* With `row` NULL, `place` is a plain address. Otherwise it is where a column's address is kept. */
typedef struct {
    const size_t *m_offset;
    void *m_offset_owner;
    void *m_container;
    int m_array_dim, m_array_index;
} data_handle;

/* One of an instance's slots: a handle, an address, or a small value in the bytes of `place`. */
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

static inline double *nrn_address(const size_t *row, void *place, int length, int index)
{
    if (!row)
        return place;
    if (*row == SIZE_MAX || !*(double **)place)
        return NULL;
    return *(double **)place + *row * (size_t)length + index;
}

/* Where a handle or a slot points; NULL if it is unset or its target is gone. */
#define NRN_ADDRESS(handle)                                                                                  \
    nrn_address((handle).m_offset, (handle).m_container, (handle).m_array_dim, (handle).m_array_index)

typedef struct {
    size_t length;
    const char *text;
} std_string_view; /* std::string_view */

typedef struct storage_info {
    const struct {
        void (*finish)(struct storage_info *);
        void (*destroy)(struct storage_info *);
        std_string_view (*container)(const struct storage_info *);
        std_string_view (*field)(const struct storage_info *);
        size_t (*size)(const struct storage_info *);
    } * vptr;
} storage_info;

/* ---- Cells and mechanisms ---- */

enum { NRN_MORPHOLOGY = 2, NRN_CAP = 3, NRN_PAS = 4 }; /* types */

/* What a slot is for. */
enum {
    NRN_DPARAM_NET_SEND = -4,
    NRN_DPARAM_POINTER = -5,
    NRN_DPARAM_SELF = -6,
    NRN_DPARAM_BBCOREPOINTER = -7,
    NRN_DPARAM_WATCH = -8,
    NRN_DPARAM_DIAM = -9,
    NRN_DPARAM_RANDOM = -11
};

enum { NRN_SECTION_RALLBRANCH = 4 }; /* a slot of a section's own Prop */

typedef struct Prop {
    struct Node *node;
    struct Prop *next;
    short _type;
    int dparam_size;
    Datum *dparam;
} Prop;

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

typedef struct Node {
    struct {
        const size_t *row; /* among all nodes */
        void *row_owner, *storage;
    } _node_handle;
    double _rinv;
    double *_a_matelm, *_b_matelm, *_d_matelm;
    int eqn_index_;
    Prop *prop;
    Section *child, *sec;
    struct Node *_classical_parent;
    struct NrnThread *_nt;
    void *extnode;
    int v_node_index, sec_node_index_;
} Node;

typedef struct {
    Node **nodelist;
    int *nodeindices;
    Datum **pdata;
    Prop **prop;
    Datum *_thread;
    int nodecount;
    void *m_storage;
    size_t m_storage_offset;
    bool m_owns_nodes;
} Memb_list;

typedef struct {
    void (*alloc)(Prop *);
    void *current, *jacob, *state, *destructor;
    Symbol *sym;
    void *ode_count, *ode_map, *ode_spec, *ode_matsol, *ode_synonym, *singchan_;
    int vectorized, thread_size_;
    void *thread_mem_init_, *thread_cleanup_, *thread_table_check_;
    int is_point;
    void *hoc_mech, *setdata_;
    int *dparam_semantics;
    void *parm_default, *m_initialize;
} Memb_func;

typedef struct NrnThread {
    double _t, _dt, cj;
    void *tml;
    Memb_list **_ml_list; /* by type; NULL for artificial cells */
    int ncell, end, id, _stop_stepping, _ecell_child_cnt;
    size_t _node_data_offset;
    int *_v_parent_index;
    Node **_v_node, **_v_parent;
    void *_sp13_rhs, *_sp13mat;
    Memb_list *_ecell_memb_list;
    void *rest[10];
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

typedef void bbcore_write_t(double *doubles, int *ints, int *double_at, int *int_at, Memb_list *list,
                            size_t instance, Datum *slots, Datum *thread_data, double *globals,
                            NrnThread *thread);

/* What a FUNCTION_TABLE's static pointer leads to. */
typedef struct {
    int nsize;
    double *argvec; /* NULL: evenly spaced */
    double min, max, frac;
} TableArg;

typedef struct {
    double *table;
    TableArg *targs;
    double value;
} FuncTable;

typedef struct {
    int size;
    double *tvec;
    int *gidvec;
    int index;
} PatternStim_Info;

/* An entry of the std::unordered_map that lists the source_vars that are not voltages. */
typedef struct non_vsrc_entry {
    struct non_vsrc_entry *next;
    int sgid, type, field, array_index;
} non_vsrc_entry;

typedef struct {
    void *buckets;
    size_t bucket_count;
    non_vsrc_entry *first;
} non_vsrc_map;

/* ---- The channel builder ---- */

typedef struct {
    void *words[4];
} std_string;

typedef struct {
    nrn_vptr vptr;
    IvocVect *gp_;
    double vmin_, vmax_, dvinv_; /* only if it is a table */
} KSChanFunction;

typedef struct {
    nrn_vptr vptr;
    Object *obj_;
    int index_, src_, target_;
    void *ks_;
    KSChanFunction *f0, *f1;
    int type_, ligand_index_, pd_index_, stoichiom_;
    double *inftab_, *tautab_;
    int size1_;
} KSTransition;

typedef struct {
    nrn_vptr vptr;
    void *obj_, *ks_;
    int index_, sindex_, nstate_, power_;
} KSGateComplex;

typedef struct {
    nrn_vptr vptr;
    double f_;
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
    int ngate_, ntrans_, ivkstrans_, iligtrans_;
    int nhhstate_, nksstate_, nstate_;
    KSState *state_;
    KSGateComplex *gc_;
    KSTransition *trans_;
    Symbol *ion_sym_;
    int nligand_;
    Symbol **ligands_;
    void *skipped[8];
    int dsize_, psize_, soffset_, gmaxoffset_, ppoff_;
    double vmin_, vmax_, dvinv_, dtsav_;
    int hh_tab_size_;
    bool usetable_;
} KSChan;

/* ---- Events ---- */

typedef struct {
    nrn_vptr vptr;
    double delay_;
    struct PreSyn *src_;
    Point_process *target_;
    double *weight_;
    Object *obj_;
    int cnt_;
    bool active_;
} NetCon;

typedef struct {
    nrn_vptr vptr;
    double valold_, told_, valthresh_;
    void *qthresh_;
    bool flag_;
} ConditionEvent;

typedef struct PreSyn {
    ConditionEvent base;
    std_vector dil_;
    double threshold_, delay_;
    data_handle thvar_;
    Object *osrc_;
    Section *ssrc_;
    IvocVect *tvec_, *idvec_;
    void *stmt_;
    NrnThread *nt_;
    void *hi_th_;
    long hi_index_;
    int use_min_delay_; /* a spike is then queued once, not once per NetCon */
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
    HTList link;
    double nrflag_;
    Point_process *pnt_;
    double (*c_)(Point_process *);
} WatchCondition;

typedef struct {
    nrn_vptr vptr;
    double flag_;
    Point_process *target_;
    double *weight_;
    Datum *movable_;
} SelfEvent;

typedef struct {
    nrn_vptr vptr;
    void *stmt_;
    Object *ppobj_;
} HocEvent;

typedef struct {
    nrn_vptr *data_;
    double t_;
    void *left_, *right_, *parent_;
    int cnt_; /* -1 outside the bin queue */
} TQItem;

typedef struct {
    nrn_vptr vptr;
    int nfenq, nfdeq, nfrem;
    double tt_; /* of the current bin */
} BinQ;

typedef struct {
    nrn_vptr vptr;
    int nshift_;
    void *sptree_;
    BinQ *binq_;
} TQueue;

typedef struct {
    nrn_vptr vptr;
    std_vector *fixed_play_, *fixed_record_; /* those in force since the last initialisation */
} NetCvode;

typedef struct {
    nrn_vptr vptr;
    struct {
        nrn_vptr vptr;
        int runworker_called_, working_id_, n_;
        double wait_time_, integ_time_;
    } * impl_;
} BBS;

/* ---- Vector.record and Vector.play ---- */

typedef struct {
    nrn_vptr vptr;
    data_handle pd_; /* a dummy for a statement, and for t at every step */
    void *ppobj_, *cvode_;
    int ith_;
    IvocVect *y_;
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
    IvocVect *t_; /* NULL: every `interval` */
    double dt_;
    int current_index_;
    PlayRecordEvent *e_;
    void *si_;
} VecPlayStep;

typedef struct {
    PlayRecord base;
    IvocVect *t_, *discon_indices_;
    int last_index_, discon_index_, ubound_index_;
    PlayRecordEvent *e_;
    void *si_;
} VecPlayContinuous;

_Static_assert(sizeof(Datum) == 40 && sizeof(data_handle) == 32 && sizeof(Memb_list) == 72 &&
                   sizeof(Memb_func) == 176 && sizeof(NrnThread) == 200 && offsetof(PreSyn, gid_) == 196 &&
                   offsetof(Node, sec_node_index_) == 116,
               "NEURON's layouts are known for 64-bit Linux only");

#endif
