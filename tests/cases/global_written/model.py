"""A MOD file that is not THREADSAFE: GLOBAL scratch variables written by every instance, and a file-level
LOCAL set only in INITIAL."""

from support.cells import current_step, hh_soma


def build(h, pc):
    somas, ics, record = [], [], {}
    for gid in range(5):
        s = hh_soma(h, pc, gid)
        s.insert("pscratch")
        s(0.5).pscratch.shift = 4 * gid - 8
        somas.append(s)
        ics.append(current_step(h, s(0.5), 1 + 2 * gid, 0.3))
        record[f"v{gid}"] = h.Vector().record(s(0.5)._ref_v)
        record[f"b{gid}"] = h.Vector().record(s(0.5).pscratch._ref_b)
    return {"tstop": 60.0, "record": record, "keep": [somas, ics]}
