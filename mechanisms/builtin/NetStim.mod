: Fires `number` times from `start` on, `interval` (ms) apart on average. The fraction `noise` of each interval
: is exponentially distributed. A positive event restarts an idle train, and a negative one stops it.
NEURON {
    ARTIFICIAL_CELL NetStim
    THREADSAFE
    RANGE interval, number, start, noise
    RANDOM ranvar
}

DEFINE FIRE 1
DEFINE BEGIN 3

PARAMETER {
    interval = 10
    number = 10
    start = 50
    noise = 0
}

ASSIGNED { event on ispike }

INITIAL {
    random_setseq(ranvar, 0)
    if (noise > 1) {
        noise = 1
    } else if (noise < 0) {
        noise = 0
    }
    ispike = 0
    on = start >= 0 && number > 0
    if (on != 0) {
        event = start + draw_interval() - fixed_part()
        if (event < 0) { event = 0 }
        net_send(event, BEGIN)
    }
}

FUNCTION fixed_part() { fixed_part = interval * (1 - noise) }

FUNCTION draw_interval() {
    LOCAL mean
    mean = interval
    if (mean <= 0) { mean = 0.01 }
    draw_interval = mean
    if (noise != 0) { draw_interval = (1 - noise) * mean + noise * mean * random_negexp(ranvar) }
}

PROCEDURE rewind_train() {
    if (number > 0) {
        ispike = 0
        event = 0
        on = 1
    }
}

PROCEDURE plan_spike() {
    if (number > 0) { event = draw_interval() }
    if (ispike >= number) { on = 0 }
}

NET_RECEIVE(command) {
    if (flag == FIRE && on == 1) {
        net_event(t)
        ispike = ispike + 1
        plan_spike()
        if (on == 1) { net_send(event, FIRE) }
    } else if (flag == BEGIN && on == 1) {
        rewind_train()
        net_send(0, FIRE)
    } else if (flag == 0 && command < 0) {
        on = 0
    } else if (flag == 0 && command > 0 && on == 0) {
        rewind_train()
        plan_spike()
        event = event - fixed_part()
        net_send(event, FIRE)
    }
}
