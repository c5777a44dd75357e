: Integrates what one POINTER reads and stores the result through another; the third may stay unset.
NEURON { POINT_PROCESS Probe POINTER input, output, spare RANGE use_spare GLOBAL gain, latest }
PARAMETER { gain = 1 use_spare = 0 }
ASSIGNED { input output spare latest }
STATE { total }
BREAKPOINT { SOLVE add }
INITIAL { total = scop_random() }
PROCEDURE seed(value) { set_seed(value) }
PROCEDURE add() {
    total = total + gain * dt * input
    if (use_spare) { total = total + spare }
    output = total
    latest = total
}
