: The current i jumps by each event's weight and relaxes to ib with taus (ms). m follows it with taum (ms), and
: at 1 the cell fires and m starts again from 0. A self event is always waiting at the predicted time.
NEURON {
    ARTIFICIAL_CELL IntFire2
    RANGE taus, taum, ib, i, m
}

CONSTANT { NEVER = 1e9 }

PARAMETER {
    taus = 20
    taum = 10
    ib = 0
}

ASSIGNED { i m t0 }

INITIAL {
    if (taus <= taum) { taus = taum + 0.1 }
    t0 = t
    m = 0
    i = ib
    net_send(time_to_fire(0), 1)
}

NET_RECEIVE(jump) {
    LOCAL share, excess
    share = taus / (taus - taum)
    excess = (i - ib) * exp(-(t - t0) / taus)
    if (flag == 1) {
        net_event(t)
        m = 0
        i = ib + excess
        net_send(time_to_fire((i - ib) * share), 1)
    } else {
        m = ib + share * excess + (m - (ib + (i - ib) * share)) * exp(-(t - t0) / taum)
        i = ib + excess + jump
        if (m < 1) {
            net_move(time_to_fire((i - ib) * share) + t)
        } else {
            net_move(t)
        }
    }
    t0 = t
}

: After a time s, m is ib + slow * exp(-s / taus) + fast * exp(-s / taum). With x = exp(-s / taum) that is
: ib + slow * x ^ ratio + fast * x, and the search starts where the tangent at x = 1 reaches 1.
FUNCTION time_to_fire(slow) {
    LOCAL fast, ratio, slope, guess, top
    time_to_fire = NEVER
    if (ib > 1 || ib + slow > 1) {
        fast = m - ib - slow
        ratio = taum / taus
        slope = ratio * slow + fast
        guess = (1 - m + slope) / slope
        if (ib <= 1 || slow > 0) {
            : m may pass through a maximum below 1.
            top = (-fast / (ratio * slow)) ^ (1 / (ratio - 1))
            if (!(top >= 1 || ib + slow * top ^ ratio + fast * top <= 1)) {
                time_to_fire = -taum * log(crossing(slow, ratio, fast, guess))
            }
        } else if (slope >= 0 || guess <= 0) {
            : The tangent is of no use: search in exp(-s / taus), from the far end.
            time_to_fire = -taus * log(crossing(fast, 1 / ratio, slow, 0))
        } else {
            time_to_fire = -taum * log(crossing(slow, ratio, fast, guess))
        }
    }
}

: Solves ib + curved * x ^ power + straight * x = 1 for x in (0, 1], by at most 11 Newton steps.
FUNCTION crossing(curved, power, straight, guess) {
    LOCAL steps_left, miss, correction
    crossing = guess
    steps_left = 11
    while (steps_left > 0) {
        miss = 1 - (ib + curved * crossing ^ power + straight * crossing)
        correction = miss / (power * curved * crossing ^ (power - 1) + straight)
        crossing = crossing + correction
        if (crossing > 1) { crossing = 1 }
        if (crossing <= 0) { crossing = 1e-4 }
        steps_left = steps_left - 1
        if (!(fabs(correction) > 1e-6 || fabs(miss) > 1e-6)) { steps_left = 0 }
    }
}
