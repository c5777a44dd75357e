: The same, with the Vector's address in the bits of an ASSIGNED variable.
NEURON {
    ARTIFICIAL_CELL train_in_field
    RANGE sent
}

ASSIGNED { sent due space }

INITIAL {
    sent = 0
    fetch()
    if (due >= 0) { net_send(due, 1) }
}

NET_RECEIVE(w) {
    if (flag == 1) {
        net_event(t)
        fetch()
        if (due >= 0) { net_send(due - t, 1) }
    }
}

PROCEDURE fetch() {
    due = -1
    VERBATIM
    void* vector = *((void**)(&space));
    if (vector && sent < vector_capacity((IvocVect*)vector))
        due = vector_vec((IvocVect*)vector)[(int)sent++];
    ENDVERBATIM
}

PROCEDURE play() {
    VERBATIM
    *(IvocVect**)&space = vector_arg(1);
    ENDVERBATIM
}
