: m integrates (taum) an excitatory current e that decays (taue), and an inhibitory one i2 that rises and decays
: (taui1, taui2); all in ms. One event alone moves m by its weight at most. Within eps of 1 the cell fires.
: Each self event comes no later than the spike, so they close in on it. Hines and Carnevale (2004).
NEURON {
    ARTIFICIAL_CELL IntFire4
    RANGE taue, taui1, taui2, taum, e, i1, i2, m, nself, nexcite, ninhibit, ae, ai1, ai2
    GLOBAL eps, taueps
}

PARAMETER {
    taue = 5
    taui1 = 10
    taui2 = 20
    taum = 50
    ib = 0
    eps = 1e-6
    taueps = 0.01
}

ASSIGNED {
    e i1 i2 m
    enew i1new i2new mnew t0
    nself nexcite ninhibit
    ke ki1 ki2 km
    ae ai1 ai2
    be bi1 bi2 a b
    tau_swap flag
}

INITIAL {
    order_currents()
    separate_membrane()
    normalise()
    e = 0
    i1 = 0
    i2 = 0
    m = 0
    nself = 0
    nexcite = 0
    ninhibit = 0
    t0 = t
    net_send(earliest_spike(), 1)
}

NET_RECEIVE(jump) {
    look_ahead(t - t0)
    t0 = t
    e = enew
    i1 = i1new
    i2 = i2new
    m = mnew
    if (m > 1 - eps) {
        m = 0
        net_event(t)
    }
    if (flag != 1) {
        if (jump > 0) {
            e = e + jump
            nexcite = nexcite + 1
        } else {
            i1 = i1 + jump
            ninhibit = ninhibit + 1
        }
        net_move(earliest_spike() + t)
    } else {
        nself = nself + 1
        net_send(earliest_spike(), 1)
    }
}

: When the tangent of m reaches 1.
FUNCTION earliest_spike() {
    LOCAL rise
    rise = -km * m + ae * e + ai2 * i2
    earliest_spike = 1e9
    if (rise > 1e-9) { earliest_spike = (1 - m) / rise }
}

: The exact state after a time s.
PROCEDURE look_ahead(s) {
    LOCAL left_e, left_i1, left_i2, left_m, excited
    left_e = exp(-ke * s)
    left_i1 = exp(-ki1 * s)
    left_i2 = exp(-ki2 * s)
    left_m = exp(-km * s)
    enew = e * left_e
    i1new = i1 * left_i1
    i2new = i2 * left_i2 + bi1 * i1 * (left_i2 - left_i1)
    excited = m * left_m + be * e * (left_m - left_e)
    mnew = excited + (bi2 * i2 + a * i1) * (left_m - left_i2) - b * i1 * (left_m - left_i1)
}

: The solution needs taue and taui1 below taui2, by taueps at least.
PROCEDURE order_currents() {
    taue = at_least(taue, 2 * taueps)
    taui1 = at_least(taui1, 3 * taueps)
    taui2 = at_least(taui2, 4 * taueps)
    if (taue > taui2) { tau_swap = taue }
    if (taui2 - taue < taueps) { taue = taui2 - taueps }
    if (taui1 > taui2) {
        tau_swap = taui2
        taui2 = taui1
        taui1 = tau_swap
    }
    if (taui2 - taui1 < taueps) { taui1 = taui2 - taueps }
}

FUNCTION at_least(value, least) {
    at_least = value
    if (value < least) { at_least = least }
}

FUNCTION too_near(tau) { too_near = fabs(tau - taum) < taueps }

: It also needs taum apart from the other three.
PROCEDURE separate_membrane() {
    if (taum > taui2) {
        if (too_near(taui2)) { taum = taui2 + taueps }
    } else {
        if (too_near(taui2)) { taum = taui2 - taueps }
        if (too_near(taui1)) { taum = taui1 - taueps }
        if (too_near(taui1)) { taui1 = taum - taueps }
        if (too_near(taue) && taue < taum) {
            taum = taue - taueps
        } else if (too_near(taue)) {
            taue = taum - taueps
        }
        if (too_near(taui1)) { taum = taui1 - taueps }
    }
}

: One over the extreme of exp(-second * s) - exp(-first * s).
FUNCTION peak_scale(first, second) {
    LOCAL s
    s = log(second / first) / (second - first)
    peak_scale = 1 / (exp(-second * s) - exp(-first * s))
}

PROCEDURE scale_inhibition(scale) {
    bi2 = scale
    ai2 = scale * (ki2 - km)
    a = scale * bi1
    b = a * (ki2 - km) / (ki1 - km)
}

PROCEDURE normalise() {
    LOCAL peak_time
    ke = 1 / taue
    ki1 = 1 / taui1
    ki2 = 1 / taui2
    km = 1 / taum
    be = peak_scale(ke, km)
    bi1 = peak_scale(ki1, ki2)
    ae = be * (ke - km)
    ai1 = bi1 * (ki1 - ki2)
    : The response to one inhibitory event has no closed peak: measure it unscaled.
    e = 0
    i1 = 1
    i2 = 0
    m = 0
    peak_time = inhibition_peak()
    scale_inhibition(1)
    look_ahead(peak_time)
    scale_inhibition(1 / mnew)
    look_ahead(peak_time)
}

FUNCTION stage_slope(rate, s) { stage_slope = (-km * exp(-s * km) + rate * exp(-s * rate)) / (rate - km) }

: Has the sign of that response's slope.
FUNCTION growth(s) { growth = stage_slope(ki2, s) - stage_slope(ki1, s) }

: Brackets the peak between powers of ten, then bisects. `flag` is set if there is none.
FUNCTION inhibition_peak() {
    LOCAL early, late
    early = 1
    late = 1
    if (growth(1) < 0) {
        while (early > 1e-9 && growth(early) < 0) {
            late = early
            early = late / 10
        }
        flag = growth(early) < 0
        inhibition_peak = 1e-9
    } else {
        while (late < 1e9 && growth(late) > 0) {
            early = late
            late = early * 10
        }
        flag = growth(late) > 0
        inhibition_peak = 1e9
    }
    while (flag == 0 && late - early > 1e-6) {
        inhibition_peak = (early + late) / 2
        if (growth(inhibition_peak) > 0) {
            early = inhibition_peak
        } else {
            late = inhibition_peak
        }
    }
}
