"""FOR_NETCONS plasticity with interleaved connections and unequal fan-in; learned weights must survive a
psolve stop."""

from support.cells import hh_soma


def build(h, pc):
    somas = [hh_soma(h, pc, gid) for gid in range(3)]
    syns = [h.PPair(s(0.5)) for s in somas]
    plain = h.ExpSyn(somas[0](0.5))  # one-weight NetCons in between the three-weight ones
    keep = [somas, syns, plain]
    for k in range(4):
        src = h.NetStim()
        src.start, src.interval, src.number = 1 + 2.3 * k, 11 + 3.1 * k, 100
        pc.set_gid2node(10 + k, pc.id())
        pc.cell(10 + k, h.NetCon(src, None))
        keep.append(src)
        for n, target in enumerate([plain, *syns[: k + 1][::-1]]):
            nc = pc.gid_connect(10 + k, target)
            nc.delay, nc.weight[0] = 1 + 0.2 * n, (0.003 if n else 0.0002)
            keep.append(nc)
    record = {}
    for k in range(3):
        record[f"v{k}"] = h.Vector().record(somas[k](0.5)._ref_v)
        record[f"g{k}"] = h.Vector().record(syns[k]._ref_g)
        record[f"sum{k}"] = h.Vector().record(syns[k]._ref_sum)
    return {"tstop": 100.0, "stops": [45.0, 100.0], "record": record, "keep": keep}
