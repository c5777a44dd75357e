"""Vector.play as a staircase (fixed interval, listed times) and as an interpolated waveform with a jump."""

from support.cells import current_step, hh_soma


def build(h, pc):
    somas = [hh_soma(h, pc, gid) for gid in range(3)]
    ics = [current_step(h, s(0.5), 0, 0) for s in somas]
    even = h.Vector([0, 0.2, 0, -0.1, 0.3, 0.05])
    even.play(ics[0]._ref_amp, 8.0)
    at, level = h.Vector([0, 4.01, 15, 27.77, 41]), h.Vector([0, 0.25, 0, 0.15, 0])
    level.play(ics[1]._ref_amp, at)
    knots, ramp = h.Vector([0, 20, 20, 35, 60]), h.Vector([0, 0.3, -0.05, 0.35, 0.35])
    ramp.play(ics[2]._ref_amp, knots, True)
    record = {}
    for k in range(3):
        record[f"v{k}"] = h.Vector().record(somas[k](0.5)._ref_v)
        record[f"i{k}"] = h.Vector().record(ics[k]._ref_i)
    return {"tstop": 50.0, "record": record, "keep": [somas, ics, even, at, level, knots, ramp]}
