"""Times a network of point hh cells whose connections are made by rule. Prints one JSON line.

Each cell fires at about 10 Hz from its own Poisson source, and has `--degree` targets with delays of 1 to
5 ms. The recurrent input adds up to the same small conductance at any size.

    python bench/procedural.py [--gpu] [--threads N] [--cells N] [--degree N] [--tstop MS]
"""

import argparse
import json
import tempfile
from pathlib import Path

from neuron import h

import corerun
import engines


def write(folder: Path, cells: int, degree: int) -> None:
    pc, soma = h.ParallelContext(), h.Section()
    soma.L = soma.diam = 20
    soma.insert("hh")
    synapse, noise = h.ExpSyn(soma(0.5)), h.NetStim()
    synapse.tau = 1
    noise.start, noise.interval, noise.number, noise.noise = 0, 90, 1e9, 1
    drive = h.NetCon(noise, synapse, 0, 1, 0.005)
    pc.set_gid2node(0, 0)
    pc.cell(0, h.NetCon(soma(0.5)._ref_v, None, sec=soma))
    network = corerun.Network()
    everyone = network.population(0, cells)
    network.connect(everyone, everyone, [synapse], degree=degree, weight=(0, 0.004 / degree), delay=(1, 5))
    network.write(folder)
    del drive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cells", type=int, default=1_000_000)
    parser.add_argument("--degree", type=int, default=10_000)
    parser.add_argument("--tstop", type=float, default=1000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), args.cells, args.degree)
        run = engines.run_dataset(
            Path(folder), args.tstop, ["--threads", args.threads, *["--gpu"] * args.gpu]
        )
    figures = {
        "connections": args.cells * args.degree,
        "rate": 1000 * run["spikes"] / args.cells / args.tstop,
        "events_per_second": run["events"] / run["run_seconds"],
    }
    names = (
        "events",
        "window",
        "setup_seconds",
        "run_seconds",
        "write_seconds",
        "device_bytes",
        "peak_bytes",
    )
    print(json.dumps(figures | {name: run[name] for name in names}))


if __name__ == "__main__":
    main()
