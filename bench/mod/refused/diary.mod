: Calls into the interpreter at every step, which only NEURON can do.
NEURON { POINT_PROCESS BenchDiary }
BREAKPOINT { SOLVE note }
PROCEDURE note() {
VERBATIM
    hoc_lookup("t");
ENDVERBATIM
}
