"""The networks of workloads.py in Arbor, whose numerics move the spike count by a few per cent.

python arbor_workloads.py KIND CELLS TSTOP [--gpu] [--threads N]
"""

import argparse
import json
import time
from typing import Any

import arbor
from arbor import units

from common import DT, INPUTS, RING, Draws

KINDS = ("ring", "active", "points", "tight", "gaps")
SOMA = 12.6157  # um
MIDDLE = "(on-components 0.5 (segment {}))"


class Network(arbor.recipe):
    def __init__(self, kind: str, count: int) -> None:
        super().__init__()
        self.kind, self.count, self.segments = kind, count, 0
        self.cells, self.inputs = zip(*(self.make_cell(gid) for gid in range(count)))

    def make_tree(self, draw: Draws) -> tuple[Any, int]:
        tree, lengths = arbor.segment_tree(), [SOMA]
        tree.append(arbor.mnpos, arbor.mpoint(0, 0, 0, SOMA / 2), arbor.mpoint(SOMA, 0, 0, SOMA / 2), 1)
        for i in range(0 if self.kind == "points" else 16 + draw(31)):
            parent = 1 + draw(i) if i else 0
            lengths.append(12.5 * (1 + 2 * draw(8)))
            tree.append(parent, arbor.mpoint(0, 0, 0, 0.5), arbor.mpoint(lengths[-1], 0, 0, 0.5), 3)
        self.segments += sum(round(length / 12.5) for length in lengths)
        return tree, len(lengths) - 1

    def make_cell(self, gid: int) -> tuple[Any, list[Any]]:
        draw, decor, synapse = Draws(gid), arbor.decor(), arbor.synapse("expsyn", tau=2, e=0)
        tree, dendrites = self.make_tree(draw)
        decor.paint("(tag 1)", arbor.density("hh"))
        if dendrites:
            leak = arbor.density("pas/e=-65", g=1e-4)
            decor.paint("(tag 3)", arbor.density("hh") if self.kind == "active" else leak)
        else:
            decor.place(MIDDLE.format(0), synapse, "shared")
        decor.place(MIDDLE.format(0), arbor.threshold_detector(-10 * units.mV), "spike")
        decor.place(MIDDLE.format(0), synapse, "ring")
        if self.kind == "gaps":
            decor.place(MIDDLE.format(0), arbor.junction("gj", g=0.0002), "gap")
        before = gid - gid % RING + (gid - 1) % RING
        inputs = [arbor.connection((before, "spike"), "ring", 0.05, 1 * units.ms)]
        for k in range(INPUTS):
            label = f"input{k}" if dendrites else "shared"
            if dendrites:
                decor.place(MIDDLE.format(1 + draw(dendrites)), synapse, label)
            source, delay = draw(self.count), (0.1 if self.kind == "tight" else 1) + draw(40) * DT
            inputs.append(arbor.connection((source, "spike"), label, 1e-6, delay * units.ms))
        policy = arbor.cv_policy_max_extent_um(12.62)  # just over the soma, so that the counts are NEURON's
        return arbor.cable_cell(tree, decor, discretization=policy), inputs

    def num_cells(self) -> int:
        return self.count

    def cell_kind(self, gid: int) -> Any:
        return arbor.cell_kind.cable

    def cell_description(self, gid: int) -> Any:
        return self.cells[gid]

    def connections_on(self, gid: int) -> list[Any]:
        return list(self.inputs[gid])

    def gap_junctions_on(self, gid: int) -> list[Any]:
        peers = [(gid + step) % self.count for step in (-RING, RING) if self.kind == "gaps"]
        return [arbor.gap_junction_connection((peer, "gap"), "gap", 1) for peer in peers]

    def event_generators(self, gid: int) -> list[Any]:
        start = arbor.explicit_schedule([1 * units.ms])
        return [] if gid % RING else [arbor.event_generator("ring", 0.05, start)]

    def global_properties(self, kind: Any) -> Any:
        properties = arbor.neuron_cable_properties()
        properties.set_property(rL=100 * units.Ohm * units.cm)
        return properties


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("cells", type=int)
    parser.add_argument("tstop", type=float)
    parser.add_argument("--gpu", action="store_true", help="if this build of Arbor can")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--group", type=int, default=1, help="cells in a CPU group")
    args = parser.parse_args()

    config = arbor.config()
    gpu = args.gpu and bool(config["gpu"])
    network = Network(args.kind, args.cells)
    context = arbor.context(threads=args.threads, gpu_id=0 if gpu else None)
    hints = {arbor.cell_kind.cable: arbor.partition_hint(cpu_group_size=args.group)}
    simulation = arbor.simulation(network, context, arbor.partition_load_balance(network, context, hints))
    simulation.record(arbor.spike_recording.all)
    start = time.perf_counter()
    simulation.run(args.tstop * units.ms, DT * units.ms)
    seconds = time.perf_counter() - start
    form = "GPU" if gpu else f"{config['arch']}, {'' if config['vectorize'] else 'not '}vectorised"
    result = {"segments": network.segments, "seconds": seconds, "spikes": len(simulation.spikes())}
    print(json.dumps(result | {"build": f"{config['version']}, {form}"}))


if __name__ == "__main__":
    main()
