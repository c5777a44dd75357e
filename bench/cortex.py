"""The `cortex` workload, with the mechanisms of mod/cortex. It is frozen: a change voids earlier figures.

Five cell types of 300 to 1000 segments, each cell with its own tree. Eleven cnexp channels (18 gates) and an
eight-state KINETIC one lie by region with graded densities, beside a calcium pool. A cell has 1000 synapses
with random release, 40 of them driven by Poisson sources. `channels` is the same with 15 cnexp channels in
every segment.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from neuron import h

from common import Draws

CELSIUS = 34
EXCITATORY, INHIBITORY, DRIVEN, SOURCES = 760, 200, 40, 8  # synapses and Poisson sources a cell
DRIVE_INTERVAL = 10  # ms


@dataclass(frozen=True)
class CellType:
    basal: int  # segments
    apical: int
    excitatory: bool
    fast_potassium: float  # S/cm2 at the soma
    drive: float  # uS


L23 = CellType(basal=260, apical=240, excitatory=True, fast_potassium=0.02, drive=0.00062)
L4 = CellType(basal=390, apical=0, excitatory=True, fast_potassium=0.03, drive=0.00062)
L5 = CellType(basal=315, apical=650, excitatory=True, fast_potassium=0.02, drive=0.0013)
BASKET = CellType(basal=295, apical=0, excitatory=False, fast_potassium=0.12, drive=0.00062)
MARTINOTTI = CellType(basal=440, apical=0, excitatory=False, fast_potassium=0.05, drive=0.00062)

# By gid modulo 16.
TYPES = [L23] * 6 + [L4] * 3 + [L5] * 4 + [BASKET] * 2 + [MARTINOTTI]

# S/cm2, or a function of the distance from the soma in um.
Density = float | Callable[[float], float]
SOMA: dict[str, Density] = {
    "nat": 0.08,
    "na8": 0.02,
    "kdr": 0.02,
    "kfast": 0.0,  # set by the cell's type
    "ka": 0.01,
    "kslow": 0.002,
    "km": 0.0005,
    "sk": 0.001,
    "h": 0.0001,
    "cahva": 0.0006,
    "calva": 0.001,
}
AXON: dict[str, Density] = {
    "nat": lambda x: 0.5 - 0.004 * x,
    "na8": lambda x: 0.004 * x,
    "nap": 0.001,
    "kdr": 0.08,
    "kfast": 0.05,
    "ka": 0.02,
    "kslow": 0.01,
    "km": 0.002,
}
BASAL: dict[str, Density] = {
    "nat": lambda x: 0.008 * math.exp(-x / 200),
    "kdr": 0.002,
    "ka": lambda x: 0.004 + 4e-5 * x,
    "h": 0.0001,
}
APICAL: dict[str, Density] = {
    "nat": lambda x: 0.012 * math.exp(-x / 800),
    "kdr": 0.002,
    "kfast": 0.001,
    "ka": lambda x: 0.004 + 2e-5 * x,
    "km": 0.0001,
    "sk": 0.001,
    "h": lambda x: 0.0001 * math.exp(min(x, 900) / 330),
    "cahva": lambda x: 0.0003 if 400 < x < 600 else 0.00005,
    "calva": lambda x: 0.005 if 400 < x < 600 else 0.0002,
}
EVERYWHERE: dict[str, Density] = dict.fromkeys(
    [
        "nat",
        "nap",
        "kdr",
        "kfast",
        "ka",
        "kslow",
        "km",
        "sk",
        "h",
        "cahva",
        "calva",
        "kd",
        "bk",
        "cal",
        "kir",
    ],
    1e-6,
)


class Cell:
    def __init__(self, kind: str, gid: int, pc: Any) -> None:
        self.gid, self.type, self.draw = gid, TYPES[gid % len(TYPES)], Draws(gid)
        self.background = EVERYWHERE if kind == "channels" else {}
        self.keep: list[Any] = []
        self.sites: list[Any] = []  # the segments of the dendrites
        self.soma = self.section(None, 0, 1, 18, 18, SOMA | {"kfast": self.type.fast_potassium})
        self.axon = self.section(self.soma(0.5), 0, 7, 60, 1.2, AXON)
        self.grow([(self.soma(0.5), 0, 1.4)] * 6, self.type.basal, BASAL)
        if self.type.apical:
            trunk = self.trunk(self.type.apical // 80)
            self.grow(trunk, self.type.apical - 7 * len(trunk), APICAL)
        self.segments = 1 + self.axon.nseg + len(self.sites)
        detector = h.NetCon(self.soma(0.5)._ref_v, None, sec=self.soma)
        detector.threshold = -10
        pc.set_gid2node(gid, pc.id())
        pc.cell(gid, detector)

    def section(
        self, parent: Any, start: float, nseg: int, length: float, diam: float, channels: dict[str, Density]
    ) -> Any:
        section = h.Section()
        if parent is not None:
            section.connect(parent)
        section.nseg, section.L, section.diam, section.Ra = nseg, length, diam, 120
        section.insert("pas")
        section.g_pas, section.e_pas = 5e-5, -72
        channels = self.background | channels
        for name, density in channels.items():
            section.insert(f"cx_{name}")
            if callable(density):
                for segment in section:
                    setattr(segment, f"gbar_cx_{name}", density(start + segment.x * length))
            else:
                setattr(section, f"gbar_cx_{name}", density)
        if "cahva" in channels:
            section.insert("cx_pool")
        section.ena, section.ek = 50, -88
        self.keep.append(section)
        return section

    def trunk(self, count: int) -> list[tuple[Any, float, float]]:
        """Returns the places where side branches may start, as `grow` takes them."""
        parent, ends = self.soma(1), []
        for k in range(count):
            section = self.section(parent, 80 * k, 7, 80, 3.5 - 2 * k / count, APICAL)
            self.sites += section
            parent = section(1)
            ends.append((parent, 80.0 * (k + 1), 1.2))
        return ends

    def grow(self, tips: list[tuple[Any, float, float]], segments: int, channels: dict[str, Density]) -> None:
        """Adds forking branches at random tips, which are (place, distance, diameter)."""
        while segments > 0:
            parent, start, diam = tips.pop(self.draw(min(len(tips), 6)))
            nseg = 3 + 2 * self.draw(6)
            section = self.section(parent, start, nseg, 7 * nseg, diam, channels)
            self.sites += section
            tips += [(section(1), start + section.L, max(0.4, 0.75 * diam))] * 2
            segments -= nseg

    def synapse(self, mechanism: Any, number: int) -> Any:
        synapse = mechanism(self.sites[self.draw(len(self.sites))])
        synapse.chance = 0.3 + 0.004 * self.draw(100)
        synapse.rng.set_ids(self.gid, number, 1)
        self.keep.append(synapse)
        return synapse

    def presynaptic(self, cells: int, excitatory: bool) -> int:
        while TYPES[(gid := self.draw(cells)) % len(TYPES)].excitatory != excitatory:
            pass
        return gid

    def wire(self, cells: int, pc: Any) -> None:
        for number in range(EXCITATORY + INHIBITORY):
            excitatory = number < EXCITATORY
            synapse = self.synapse(h.CxGlutamate if excitatory else h.CxGaba, number)
            if excitatory:
                synapse.ampa_decay = 1.5 + 0.006 * self.draw(100)
            else:
                synapse.decay_time = 6 + 0.04 * self.draw(100)
            netcon = pc.gid_connect(self.presynaptic(cells, excitatory), synapse)
            netcon.weight[0] = (0.00005 if excitatory else 0.0002) * (0.5 + 0.01 * self.draw(100))
            netcon.delay = 1 + 0.025 * self.draw(120)
            self.keep.append(netcon)
        for source in range(SOURCES):
            stim = h.NetStim()
            stim.start, stim.interval, stim.number, stim.noise = 0, DRIVE_INTERVAL, 1e9, 1
            stim.noiseFromRandom123(self.gid, source, 2)
            self.keep.append(stim)
            for k in range(source, DRIVEN, SOURCES):
                synapse = self.synapse(h.CxGlutamate, EXCITATORY + INHIBITORY + k)
                self.keep.append(h.NetCon(stim, synapse, 0, 1, self.type.drive))


def build(kind: str, gids: range, count: int, pc: Any) -> list[Cell]:
    if count < len(TYPES):
        raise ValueError(f"{kind} needs at least {len(TYPES)} cells, one of each type")
    h.celsius = CELSIUS
    cells = [Cell(kind, gid, pc) for gid in gids]
    for cell in cells:
        cell.wire(count, pc)
    return cells
