"""One ion with a different ion_style in each cell (fixed, live Nernst, Nernst at init only) and non-default
starting concentrations."""

from support.cells import current_step, hh_soma


def build(h, pc):
    somas = [hh_soma(h, pc, gid) for gid in range(4)]
    h.ki0_k_ion, h.ko0_k_ion = 90.0, 3.3
    somas[0].ek = -80  # cells 0 and 3: ek is a plain parameter
    somas[3].ek = -74
    somas[1].insert("pkpool")  # ek follows ko at every step
    somas[2].insert("pkpool")  # ko moves but ek keeps its initial value
    h.ion_style("k_ion", 3, 2, 1, 0, 1, sec=somas[2])
    ics = [current_step(h, s(0.5), 2, 0.25) for s in somas]
    record = {}
    for k, s in enumerate(somas):
        record[f"v{k}"] = h.Vector().record(s(0.5)._ref_v)
        record[f"ek{k}"] = h.Vector().record(s(0.5)._ref_ek)
    for k in (1, 2):
        record[f"ko{k}"] = h.Vector().record(somas[k](0.5)._ref_ko)
    return {"tstop": 60.0, "record": record, "keep": [somas, ics]}
