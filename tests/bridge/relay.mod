: An artificial cell whose self events read their NetCon's weights.
NEURON { ARTIFICIAL_CELL Relay RANGE total }
ASSIGNED { total }
INITIAL { total = 0 }
NET_RECEIVE(w, lag) {
    if (flag == 0) {
        net_send(lag, 2)
    } else {
        total = total + w
        net_event(t)
    }
}
