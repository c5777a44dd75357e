"""Self events tied to one NetCon's weights, sent from NET_RECEIVE and its INITIAL block, still pending when
psolve stops."""

from support.cells import hh_soma


def build(h, pc):
    src = h.NetStim()
    src.start, src.interval, src.number = 2, 9, 100
    pc.set_gid2node(10, pc.id())
    pc.cell(10, h.NetCon(src, None))
    keep, record = [src], {}
    for gid in range(2):
        s = hh_soma(h, pc, gid)
        syn = h.PLate(s(0.5))
        for k in range(3):
            nc = pc.gid_connect(10, syn)
            nc.delay = 1 + 0.7 * k
            nc.weight[0] = 0.001 * (1 + k + gid)
            nc.weight[1] = 35 - 14 * k + 3 * gid
            keep.append(nc)
        keep += [s, syn]
        record[f"g{gid}"] = h.Vector().record(syn._ref_g)
        record[f"v{gid}"] = h.Vector().record(s(0.5)._ref_v)
    return {"tstop": 70.0, "stops": [5.0, 16.0, 34.0, 70.0], "record": record, "keep": keep}
