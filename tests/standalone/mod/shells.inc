PROCEDURE shells() {
    shell[0] = ko
    shell[1] = (ko + 2.5) / 2
}
