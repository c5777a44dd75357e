"""Self events tied to one NetCon's weights, sent from NET_RECEIVE and its INITIAL block, still pending when
psolve stops."""


def _cell(h, pc, gid):
    soma = h.Section(name=f"soma{gid}")
    soma.L = soma.diam = 20
    soma.insert("hh")
    pc.set_gid2node(gid, pc.id())
    pc.cell(gid, h.NetCon(soma(0.5)._ref_v, None, sec=soma))
    return soma


def build(h, pc):
    src = h.NetStim()
    src.start, src.interval, src.number = 2, 9, 100
    pc.set_gid2node(10, pc.id())
    pc.cell(10, h.NetCon(src, None))
    keep, record = [src], {}
    for gid in range(2):
        s = _cell(h, pc, gid)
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
