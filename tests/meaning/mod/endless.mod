: From 0.1 ms on, `way` picks a loop or a recursion, which ends after `trips` or, if that is negative, never.
NEURON {
    POINT_PROCESS Endless
    RANGE way, trips, n
}
PARAMETER { way = 0  trips = -1 }
ASSIGNED { n }
VERBATIM
static double pong(double k, double last);
static double ping(double k, double last) { return k == last ? 0 : 1 + pong(k + 1, last) * pong(k + 1, last) / 1e3; }
static double pong(double k, double last) { return ping(k, last); }
ENDVERBATIM
BREAKPOINT {
    n = 0
    IF (t > 0.1) { spin() }
}
FUNCTION deep(k) { IF (k != trips) { deep = 1 + deep(k + 1) * deep(k + 1) / 1000 } ELSE { deep = 0 } }
PROCEDURE spin() {
    IF (way == 1) { WHILE (n != trips) { n = n + 1 } }
    IF (way == 2) { FROM k = 1 TO 3 BY (trips + 1) / 2 { n = n + 1 } }
    IF (way == 3) { n = deep(0) }
VERBATIM
    if (way == 4)
        for (;;)
            if (++n == trips)
                break;
    if (way == 5)
        do
            n++;
        while (n != trips);
    if (way == 6) {
    again:
        if (++n != trips)
            goto again;
        else
            n *= 2;
    }
    if (way == 7)
        n = ping(0, trips);
ENDVERBATIM
}
