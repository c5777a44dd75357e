"""Random123 NetStims without gids driving cells in two threads; the random streams must continue across
psolve stops."""

from support.cells import hh_soma


def build(h, pc):
    somas = [hh_soma(h, pc, gid) for gid in range(4)]
    syns = [h.ExpSyn(s(0.5)) for s in somas]
    for syn in syns:
        syn.tau = 2
    keep = [somas, syns]
    for k in range(3):
        src = h.NetStim()
        src.start, src.interval, src.number, src.noise = 0, 14, 1e9, 1
        src.noiseFromRandom123(k + 1, 17, 4)
        keep.append(src)
        for n, syn in enumerate(syns):  # every source reaches both threads
            keep.append(h.NetCon(src, syn, 0, 1.3 + 0.45 * n, 0.0008 * (1 + (n + k) % 3)))
    pc.nthread(2)
    record = {}
    for n in range(4):
        record[f"v{n}"] = h.Vector().record(somas[n](0.5)._ref_v)
        record[f"g{n}"] = h.Vector().record(syns[n], syns[n]._ref_g)
    return {"tstop": 120.0, "stops": [30.0, 31.0, 77.5, 120.0], "record": record, "keep": keep}
