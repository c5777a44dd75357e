: WATCH with two conditions, which later ones replace.
NEURON {
    POINT_PROCESS watcher
    NONSPECIFIC_CURRENT i
    RANGE spikes
}

ASSIGNED { v i spikes brake }

INITIAL {
    spikes = 0
    brake = 0
    net_send(0, 1)
}

BREAKPOINT { i = brake * (v + 80) }

NET_RECEIVE(w) {
    if (flag == 1) {
        brake = 0
        WATCH (v > -58) 2, (t > 17.3) 3
    } else if (flag == 2) {
        net_event(t)
        spikes = spikes + 1
        brake = 0.01
        WATCH (v < -64) 1
    } else if (flag == 3) {
        brake = 0.002
    }
}
