FUNCTION weight(k) {
    LOCAL gbar : hides the parameter
    gbar = 1
    weight = 0
    WHILE (gbar <= k + 1) {
        weight = weight + 1 / gbar
        gbar = gbar + 1
    }
}
