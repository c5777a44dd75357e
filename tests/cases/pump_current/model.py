"""A mechanism that reads and writes one ion current, and computes it in its KINETIC block."""

from support.cells import current_step, hh_soma


def build(h, pc):
    soma = hh_soma(h, pc, 0)
    soma.nseg = 5
    soma.insert("pump")
    record = {name: h.Vector().record(getattr(soma(0.5), f"_ref_{name}")) for name in ("v", "cai", "ica")}
    return {"tstop": 15.0, "record": record, "keep": [soma, current_step(h, soma(0.5), 1, 0.3)]}
