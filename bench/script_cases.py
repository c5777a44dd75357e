"""Scripts that do more than run. Each function builds a model and returns the call to be timed, which returns
what the script has seen."""

import contextlib
import io
import itertools
import math
from collections.abc import Callable
from typing import Any

from neuron import h, load_mechanisms

import cortex
import mechanisms
import workloads

Run = Callable[[], list[float]]
keep: list[Any] = []
h.load_file("stdrun.hoc")


def recorded(segment: Any, tstop: float, advance: Callable[[float], object] = h.continuerun) -> Run:
    """Returns the times of the spikes at `segment`, and its last voltage."""
    times = h.Vector()
    keep.append(h.NetCon(segment._ref_v, None, sec=segment.sec))
    keep[-1].threshold = -10
    keep[-1].record(times)

    def run() -> list[float]:
        advance(tstop)
        return [*times, segment.v]

    return run


def clamp(segment: Any, amplitude: float) -> Any:
    keep.append(electrode := h.IClamp(segment))
    electrode.delay, electrode.dur, electrode.amp = 1, 1e9, amplitude
    return electrode


def detailed_cell(gid: int = 9) -> Any:
    if not hasattr(h, "CxGaba"):
        load_mechanisms(str(mechanisms.build("cortex")))
    h.celsius = cortex.CELSIUS
    keep.append(cell := cortex.Cell("cortex", gid, h.ParallelContext()))
    clamp(cell.soma(0.5), 1.5)
    return cell


def quiet(cells: int, tstop: float = 50) -> Run:
    pc = h.ParallelContext()
    keep.append(network := workloads.build("cortex", 16 * math.ceil(cells / 16), pc, range(cells)))
    pc.set_maxstep(10)
    return recorded(network[0].soma(0.5), tstop, pc.psolve)


def every(interval: float, action: Callable[[], object]) -> None:
    def again() -> None:
        action()
        h.cvode.event(h.t + interval, again)

    keep.append(h.FInitializeHandler(lambda: h.cvode.event(interval, again)))


def prints_from_python(cells: int) -> Run:
    every(1, lambda: print(h.t, file=io.StringIO()))
    return quiet(cells)


def prints_from_hoc(cells: int) -> Run:
    h('proc progress() { printf("t = %g\\n", t)  cvode.event(t + 1, "progress()") }')
    keep.append(h.FInitializeHandler('cvode.event(1, "progress()")'))
    return quiet(cells)


def gathers_currents(cells: int) -> Run:
    run = quiet(cells)
    h.cvode.use_fast_imem(True)
    segments = [segment for section in h.allsec() for segment in section]
    pointers, currents = h.PtrVector(len(segments)), h.Vector(len(segments))
    for k, segment in enumerate(segments):
        pointers.pset(k, segment._ref_i_membrane_)
    every(0.1, lambda: pointers.gather(currents))
    return lambda: [*run(), currents[0]]


def changes_everything(cells: int) -> Run:
    h("proc drift() { forall { g_pas = 5e-5 + 1e-7 * t  Ra = 120 + t } }")
    keep.append(h.FInitializeHandler(0, h.drift))
    every(0.1, h.drift)
    return quiet(cells, 20)


def fadvance_loop() -> Run:
    soma = detailed_cell().soma(0.5)
    electrode = clamp(soma, 0)

    def loop(tstop: float) -> None:
        while h.t < tstop:
            h.fadvance()
            electrode.amp = 0.002 * (-60 - soma.v) + soma.ik

    return recorded(soma, 200, loop)


def own_advance() -> Run:
    soma = detailed_cell().soma
    h("objref electrode")
    h.electrode = clamp(soma(0.5), 0)
    soma.push()
    h("proc advance() { fadvance()  electrode.amp = 0.002 * (-60 - v(0.5)) + ik(0.5) }")
    return recorded(soma(0.5), 200)


def variable_step() -> Run:
    run = recorded(detailed_cell().soma(0.5), 150)
    h.cvode_active(True)
    return run


def local_step() -> Run:
    cells = [detailed_cell(gid) for gid in range(8)]
    for source, target in itertools.pairwise(cells):
        keep.append(synapse := h.ExpSyn(target.soma(0.5)))
        keep.append(h.NetCon(source.soma(0.5)._ref_v, synapse, -10, 1, 0.01, sec=source.soma))
    h.cvode_active(True)
    h.cvode.use_local_dt(True)
    return recorded(cells[-1].soma(0.5), 40)


def linear_mechanism() -> Run:
    somas = [detailed_cell(gid).soma for gid in (0, 9)]
    coupling = h.Matrix(2, 2, 2)
    for row, column in (0, 0), (0, 1), (1, 0), (1, 1):
        coupling.setval(row, column, 1e-3 if row == column else -1e-3)
    parts = [
        h.Matrix(2, 2, 2),
        coupling,
        h.Vector(2),
        h.Vector(2),
        h.SectionList(somas),
        h.Vector([0.5, 0.5]),
    ]
    keep.extend([parts, h.LinearMechanism(*parts)])
    return recorded(somas[0](0.5), 50)


def refused_mechanism() -> Run:
    soma = detailed_cell().soma(0.5)
    load_mechanisms(str(mechanisms.build("refused")))
    keep.append(h.BenchDiary(soma))
    return recorded(soma, 100)


def one_compartment() -> Run:
    keep.append(soma := h.Section())
    soma.L = soma.diam = 20
    soma.insert("hh")
    clamp(soma(0.5), 0.2)
    h.cvode_active(True)
    return recorded(soma(0.5), 10000)


def impose_field(sections: list[Any], amplitude: float) -> None:
    """A biphasic pulse every 5 ms, whose potential (mV) falls off along the list of segments."""
    segments = [segment for section in sections for segment in section]
    keep.append(times := h.Vector([start + lag for start in range(1, 100, 5) for lag in (0, 0.2, 0.4)]))
    pulses = h.Vector([-amplitude, amplitude, 0] * (len(times) // 3))
    for k, segment in enumerate(segments):
        keep.append(pulses.c().mul(1 / math.hypot(1, 20 * (k / len(segments) - 0.5))))
        keep[-1].play(segment._ref_e_extracellular, times, sec=segment.sec)


def imposed_field() -> Run:
    cell = detailed_cell()
    for section in cell.keep:
        section.insert("extracellular")
    impose_field(cell.keep, 5)
    return recorded(cell.soma(0.5), 100)


def myelinated_axon(nodes: int = 28) -> list[Any]:
    """Each hh node is followed by ten sections under myelin, with a space between the two."""
    sections: list[Any] = []
    for k in range(11 * nodes):
        section, is_node = h.Section(), k % 11 == 0
        section.L, section.diam, section.Ra = (1, 3.3, 70) if is_node else (100, 6.9, 70)
        section.insert("hh" if is_node else "pas")
        section.insert("extracellular")
        middle = section(0.5)
        middle.xraxial[0] = 3e5 if is_node else 8e4
        middle.xg[0], middle.xc[0] = (1e10, 0) if is_node else (4e-6, 4e-4)
        if is_node:
            middle.hh.gnabar, middle.hh.gkbar, middle.hh.gl = 3.6, 1.08, 0.009
        else:
            middle.pas.g, middle.pas.e = 1e-4, -65
        if sections:
            section.connect(sections[-1])
        sections.append(section)
    keep.append(sections)
    return sections


def double_cable() -> Run:
    h.celsius, h.steps_per_ms, h.dt = 20, 200, 0.005
    sections = myelinated_axon()
    impose_field(sections, 150)
    return recorded(sections[22](0.5), 30)


def outer_layers() -> Run:
    keep.append(cell := workloads.Cell("active", 3, h.ParallelContext()))
    for section in cell.dends[::3]:
        section.insert("extracellular")
        for segment in section:
            for layer in 0, 1:
                segment.xraxial[layer], segment.xg[layer], segment.xc[layer] = 1e3, 0.1, 0.1
    clamp(cell.soma(0.5), 1)
    return recorded(cell.soma(0.5), 200)


def whole_cell() -> Run:
    return recorded(detailed_cell().soma(0.5), 100)


def multisplit() -> Run:
    cell, pc = detailed_cell(), h.ParallelContext()
    for child in cell.soma.children():
        if child.parentseg().x == 1:
            h.disconnect(sec=child)
            pc.multisplit(0, 1, sec=child)
    pc.multisplit(1, 1, sec=cell.soma)
    pc.multisplit()
    return recorded(cell.soma(0.5), 100)


def silently(run: Run) -> list[float]:
    with contextlib.redirect_stdout(io.StringIO()):
        return run()
