: Follows the band in which a level lies. A jump across a band triggers two conditions at once.
NEURON {
    POINT_PROCESS Bands
    RANGE level, band, changes, rearm
}
PARAMETER { rearm = 1 }
ASSIGNED { level band changes }
INITIAL {
    level = 0
    changes = 0
    net_send(0, 2)
}
NET_RECEIVE(w) {
    if (flag == 0) {
        level = w
    } else {
        band = flag
        changes = changes + 1
    }
    if (flag == 2) {
        WATCH (level > 2) 4
        WATCH (level > 1) 3
    } else if (flag == 4 && rearm) {
        WATCH (level < 1) 2
    }
}
