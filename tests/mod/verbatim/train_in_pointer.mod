: Fires at the times in a Vector that a POINTER holds; in the C++ of files for NEURON 9.
NEURON {
    ARTIFICIAL_CELL train_in_pointer
    POINTER times
    RANGE sent
}

ASSIGNED { times sent }

INITIAL {
    sent = 0
    if (upcoming() >= 0) { net_send(upcoming(), 1) }
}

NET_RECEIVE(w) {
    if (flag == 1) {
        net_event(t)
        sent = sent + 1
        if (upcoming() >= 0) { net_send(upcoming() - t, 1) }
    }
}

FUNCTION upcoming() {
    VERBATIM
    constexpr double none{-1};
    if (auto* vector = static_cast<IvocVect*>(_p_times)) {
        if (int(sent) < vector_capacity(vector)) {
            return std::fabs(vector_vec(vector)[static_cast<std::size_t>(sent)]);
        }
    }
    return none;
    ENDVERBATIM
}

PROCEDURE play() {
    VERBATIM
    _p_times = ifarg(1) ? vector_arg(1) : nullptr;
    ENDVERBATIM
}
