: Can run elsewhere only through its bbcore_write, which aborts while the pointer is unset.
NEURON { POINT_PROCESS Brittle THREADSAFE BBCOREPOINTER stream }
ASSIGNED { stream }
BREAKPOINT { SOLVE note }
PROCEDURE note() {
VERBATIM
#if !NRNBBCORE
    hoc_lookup("t");
#endif
ENDVERBATIM
}
VERBATIM
static void bbcore_write(double *x, int *d, int *xx, int *offset, _threadargsproto_) { assert(_p_stream); }
static void bbcore_read(double *x, int *d, int *xx, int *offset, _threadargsproto_) { *offset += 0; }
ENDVERBATIM
