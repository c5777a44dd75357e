: A GABA-A conductance behind one unreliable release site.
NEURON {
    POINT_PROCESS CxGaba
    NONSPECIFIC_CURRENT i
    RANGE decay_time, chance, recovery, g, last
    RANDOM rng
}
PARAMETER { rise_time = 0.3 (ms) decay_time = 8 (ms) e = -80 (mV) chance = 0.5 recovery = 20 (ms) }
ASSIGNED { v (mV) i (nA) g (uS) last (ms) }
STATE { up (uS) down (uS) }
INITIAL {
    last = -1000
    random_setseq(rng, 0)
}
BREAKPOINT {
    SOLVE decay METHOD cnexp
    g = down - up
    i = g*(v - e)
}
DERIVATIVE decay {
    up' = -up/rise_time
    down' = -down/decay_time
}
NET_RECEIVE(weight (uS)) {
    if (releases(t)) {
        up = up + weight
        down = down + weight
    }
}
: The chance of release recovers from zero after each release.
FUNCTION releases(now (ms)) {
    releases = 0
    if (random_uniform(rng) < chance*(1 - exp(-(now - last)/recovery))) {
        last = now
        releases = 1
    }
}
