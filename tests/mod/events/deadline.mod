: net_send, net_move and net_event in an ARTIFICIAL_CELL: each input brings the next spike forward.
NEURON {
    ARTIFICIAL_CELL deadline
    RANGE due, echoes
}

ASSIGNED { due echoes }

INITIAL {
    due = 4
    echoes = 0
    net_send(due, 1)
}

NET_RECEIVE(w) {
    if (flag == 0) {
        due = t + (due - t) / (1 + w)
        net_move(due)
        net_send(0.37, 2)
    } else if (flag == 1) {
        net_event(t)
        due = t + 3 + echoes / 10
        net_send(due - t, 1)
    } else {
        echoes = echoes + w
    }
}
