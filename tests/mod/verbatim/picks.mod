: Noise from a hoc Random, which its bbcore_write and bbcore_read cannot carry.
NEURON {
    THREADSAFE
    POINT_PROCESS picks
    NONSPECIFIC_CURRENT i
    BBCOREPOINTER source
    RANGE noise
}

ASSIGNED { i source noise }

VERBATIM
static void bbcore_write(double* x, int* d, int* x_at, int* d_at, _threadargsproto_) {}
static void bbcore_read(double* x, int* d, int* x_at, int* d_at, _threadargsproto_) { _p_source = NULL; }
ENDVERBATIM

INITIAL { noise = 0 }

BREAKPOINT {
    SOLVE draw
    i = noise / 2000
}

PROCEDURE draw() {
    VERBATIM
    if (_p_source) {
        noise = 0.9 * noise + nrn_random_pick((Rand*)_p_source);
    } else if (_nt != nrn_threads) {
        hoc_execerror("picks needs a Random", "when there are threads");
    }
    ENDVERBATIM
}

PROCEDURE use() {
    VERBATIM
    *(Rand**)&_p_source = nrn_random_arg(1);
    ENDVERBATIM
}
