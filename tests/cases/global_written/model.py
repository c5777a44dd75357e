"""A MOD file that is not THREADSAFE: GLOBAL scratch variables written by every instance, and a file-level
LOCAL set only in INITIAL."""


def _cell(h, pc, gid):
    soma = h.Section(name=f"soma{gid}")
    soma.L = soma.diam = 20
    soma.insert("hh")
    pc.set_gid2node(gid, pc.id())
    pc.cell(gid, h.NetCon(soma(0.5)._ref_v, None, sec=soma))
    return soma


def _clamp(h, seg, delay, amp):
    ic = h.IClamp(seg)
    ic.delay, ic.dur, ic.amp = delay, 1e9, amp
    return ic


def build(h, pc):
    somas, ics, record = [], [], {}
    for gid in range(5):
        s = _cell(h, pc, gid)
        s.insert("pscratch")
        s(0.5).pscratch.shift = 4 * gid - 8
        somas.append(s)
        ics.append(_clamp(h, s(0.5), 1 + 2 * gid, 0.3))
        record[f"v{gid}"] = h.Vector().record(s(0.5)._ref_v)
        record[f"b{gid}"] = h.Vector().record(s(0.5).pscratch._ref_b)
    return {"tstop": 60.0, "record": record, "keep": [somas, ics]}
