: AMPA and NMDA conductances behind one unreliable release site.
NEURON {
    POINT_PROCESS CxGlutamate
    NONSPECIFIC_CURRENT i
    RANGE ampa_decay, nmda_ratio, chance, recovery, g, last
    RANDOM rng
}
PARAMETER {
    ampa_rise = 0.2 (ms) ampa_decay = 1.8 (ms) nmda_rise = 0.5 (ms) nmda_decay = 40 (ms)
    nmda_ratio = 0.4 mg = 1 (mM) e = 0 (mV) chance = 0.5 recovery = 20 (ms)
}
ASSIGNED { v (mV) i (nA) g (uS) last (ms) }
STATE { ampa_up (uS) ampa_down (uS) nmda_up (uS) nmda_down (uS) }
INITIAL {
    last = -1000
    random_setseq(rng, 0)
}
BREAKPOINT {
    SOLVE decay METHOD cnexp
    g = ampa_down - ampa_up + (nmda_down - nmda_up)/(1 + exp(-0.062*v)*mg/3.57)
    i = g*(v - e)
}
DERIVATIVE decay {
    ampa_up' = -ampa_up/ampa_rise
    ampa_down' = -ampa_down/ampa_decay
    nmda_up' = -nmda_up/nmda_rise
    nmda_down' = -nmda_down/nmda_decay
}
NET_RECEIVE(weight (uS)) {
    if (releases(t)) {
        ampa_up = ampa_up + weight
        ampa_down = ampa_down + weight
        nmda_up = nmda_up + weight*nmda_ratio
        nmda_down = nmda_down + weight*nmda_ratio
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
