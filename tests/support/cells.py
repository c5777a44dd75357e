"""The parts that small test models begin with."""


def hh_soma(h, pc, gid):
    """One compartment with hh, whose spikes go out under `gid`."""
    soma = h.Section(name=f"soma{gid}")
    soma.L = soma.diam = 20
    soma.insert("hh")
    pc.set_gid2node(gid, pc.id())
    pc.cell(gid, h.NetCon(soma(0.5)._ref_v, None, sec=soma))
    return soma


def current_step(h, segment, delay, amp):
    """An IClamp of `amp` nA from `delay` ms on."""
    clamp = h.IClamp(segment)
    clamp.delay, clamp.dur, clamp.amp = delay, 1e9, amp
    return clamp
