: Fires by WATCH, keeps a movable timeout, and echoes each input after a delay that its NetCon's weights give.
NEURON {
    POINT_PROCESS Flip
    RANGE ups, downs, timeouts, echoes, level
    RANDOM noise
}
PARAMETER { level = -20 }
ASSIGNED { v ups downs timeouts echoes }
INITIAL {
    ups = 0
    downs = 0
    timeouts = 0
    echoes = 0
    random_setseq(noise, 0)
    net_send(0, 2)
    net_send(6.1, 1)
}
NET_RECEIVE(w, lag, seen) {
    if (flag == 0) {
        seen = seen + 1
        net_send(lag, 5)
        net_move(t + 6.1)
    } else if (flag == 1) {
        timeouts = timeouts + t
        net_send(6.1, 1)
    } else if (flag == 2) {
        WATCH (v > level) 3
    } else if (flag == 3) {
        ups = ups + t + random_uniform(noise)
        net_event(t)
        WATCH (v < level - 30) 4, (v > 500) 6
    } else if (flag == 4) {
        downs = downs + t
        WATCH (v > level) 3
    } else if (flag == 5) {
        echoes = echoes + w * seen
    }
}
