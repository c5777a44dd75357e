"""Vector.record at a fixed interval (on and off the dt grid) and at listed times, next to per-step
recording."""

from support.cells import current_step, hh_soma


def build(h, pc):
    soma = hh_soma(h, pc, 0)
    seg = soma(0.5)
    ic = current_step(h, seg, 2, 0.2)
    when = h.Vector([0, 3.5, 3.51, 17.2, 20, 33.333, 49])
    record = {
        "v_every_step": h.Vector().record(seg._ref_v),
        "v_0.1": h.Vector().record(seg._ref_v, 0.1),
        "t_0.1": h.Vector().record(h._ref_t, 0.1, sec=soma),
        "n_0.33": h.Vector().record(seg.hh._ref_n, 0.33),
        "v_listed": h.Vector().record(seg._ref_v, when),
    }
    return {"tstop": 50.0, "record": record, "keep": [soma, ic, when]}
