"""Array STATE and RANGE variables in a nonlinear KINETIC scheme with COMPARTMENT, diam and function-call
rates; single elements recorded."""

from support.cells import current_step, hh_soma


def build(h, pc):
    somas, ics, record = [], [], {}
    for gid in range(3):
        s = hh_soma(h, pc, gid)
        s.nseg, s.diam = 3, 12 + 4 * gid
        s.insert("pshells")
        for seg in s:
            seg.pshells.gbar = 0.001 * (1 + seg.x)
        somas.append(s)
        ics.append(current_step(h, s(0.5), 1 + gid, 0.2))
        seg = s(0.1 + 0.4 * gid)
        for j in range(3):
            record[f"c{gid}_{j}"] = h.Vector().record(seg.pshells._ref_c[j])
        record[f"bound{gid}"] = h.Vector().record(seg.pshells._ref_bound)
        record[f"cai{gid}"] = h.Vector().record(seg._ref_cai)
        record[f"v{gid}"] = h.Vector().record(seg._ref_v)
    return {"tstop": 50.0, "stops": [21.0, 50.0], "record": record, "keep": [somas, ics]}
