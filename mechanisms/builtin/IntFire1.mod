: m jumps by each event's weight and decays with tau (ms). Above 1 the cell fires, and is deaf for refrac (ms).
NEURON {
    ARTIFICIAL_CELL IntFire1
    RANGE tau, refrac, m
}

PARAMETER {
    tau = 10
    refrac = 5
}

ASSIGNED { m t0 refractory }

INITIAL { recover() }

PROCEDURE recover() {
    refractory = 0
    m = 0
    t0 = t
}

NET_RECEIVE(jump) {
    if (refractory != 0) {
        if (flag == 1) { recover() }
    } else {
        m = m * exp(-(t - t0) / tau) + jump
        t0 = t
        if (m > 1) {
            net_event(t)
            net_send(refrac, 1)
            m = 2
            refractory = 1
        }
    }
}
