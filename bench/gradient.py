"""Times a gradient against a sweep of the same copies, and both against Jaxley. Prints one JSON line.

    python bench/gradient.py cortex [--gpu] [--copies N] [--tstop MS]
    python bench/gradient.py hh [--gpu] [--copies N] [--tstop MS] [--jaxley]

`cortex` has two densities in each segment of a detailed cell as its parameters. `hh` is a tree of 127
branches with hh everywhere, which Jaxley can run too, and has two for each branch. Each time is the least of
three whole calls, after one that compiles.
"""

import argparse
import json
import resource
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from neuron import h, load_mechanisms

import corerun
import cortex
import mechanisms

BRANCHES, SEGMENTS, LENGTH, DIAMETER, RESISTIVITY = 127, 4, 80.0, 2.0, 100.0  # um, um, ohm cm
CURRENT = 0.5  # nA
TAPE_BYTES = 600  # that Jaxley keeps of a segment and step, without checkpoints
DENSITIES = {"gnabar_hh": ("HH_gNa", 0.12), "gkbar_hh": ("HH_gK", 0.036)}  # Jaxley's name; S/cm2


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    function()
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def squares(traces: Any) -> tuple[Any, Any]:
    return (traces**2).mean(axis=(1, 2)), 2 * traces / traces[0].size


def hh_tree() -> list[Any]:
    sections = [h.Section() for _ in range(BRANCHES)]
    for k, section in enumerate(sections):
        section.L, section.diam, section.Ra, section.nseg = LENGTH, DIAMETER, RESISTIVITY, SEGMENTS
        section.insert("hh")
        if k:
            section.connect(sections[(k - 1) // 2])
    h.usetable_hh = 0  # as Jaxley computes its rates
    return sections


def in_jaxley(densities: list[Any], tstop: float, gpu: bool) -> dict[str, Any]:
    """In double precision, with the faster of two ways to checkpoint."""
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platform_name", "gpu" if gpu else "cpu")
    import jaxley as jx
    from jaxley.channels import HH

    cell = jx.Cell(jx.Branch(jx.Compartment(), SEGMENTS), [(k - 1) // 2 for k in range(BRANCHES)])
    cell.insert(HH())
    settings = {
        "length": LENGTH / SEGMENTS,
        "radius": DIAMETER / 2,
        "axial_resistivity": RESISTIVITY,
        "v": -65,
    }
    for name, value in settings.items():
        cell.set(name, value)
    cell.init_states()
    steps = round(tstop / h.dt)
    cell.branch(0).comp(0).stimulate(np.full(steps, CURRENT), verbose=False)
    cell.branch(0).comp(0).record(verbose=False)
    for name, _ in DENSITIES.values():
        cell.branch("all").make_trainable(name, verbose=False)
    values = [{name: jax.numpy.array(rows)} for (name, _), rows in zip(DENSITIES.values(), densities)]

    def loss(lengths: list[int] | None) -> Callable[[Any], Any]:
        return lambda own: (jx.integrate(cell, own, delta_t=h.dt, checkpoint_lengths=lengths) ** 2).mean()

    def batched(function: Callable[[Any], Any]) -> tuple[float, Any]:
        compiled = jax.jit(jax.vmap(function))
        return timed(lambda: jax.block_until_ready(compiled(values)))

    root = int(np.ceil(np.sqrt(steps)))
    fits = TAPE_BYTES * steps * BRANCHES * SEGMENTS * len(densities[0]) < 4e10
    ways = [batched(jax.value_and_grad(loss(lengths))) for lengths in [[root, root], *[None] * fits]]
    seconds, (losses, _) = min(ways, key=lambda way: way[0])
    return {
        "jaxley_forward": batched(loss(None))[0],
        "jaxley_gradient": seconds,
        "jaxley_loss": float(losses[0]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cell", choices=("cortex", "hh"))
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--copies", type=int, default=4)
    parser.add_argument("--tstop", type=float, default=100)
    parser.add_argument("--jaxley", action="store_true")
    args = parser.parse_args()

    def about(value: float, columns: int) -> Any:
        return value * np.random.default_rng(1).uniform(0.8, 1.2, (args.copies, columns))

    if args.cell == "hh":
        sections = hh_tree()
        place, densities = (
            sections[0](0.5 / SEGMENTS),
            [about(value, BRANCHES) for _, value in DENSITIES.values()],
        )
        vary = [
            (corerun.Range(sections, name), rows.repeat(SEGMENTS, 1))
            for name, rows in zip(DENSITIES, densities)
        ]
    else:
        load_mechanisms(str(mechanisms.build("cortex")))
        h.celsius = cortex.CELSIUS
        cell = cortex.Cell("cortex", 9, h.ParallelContext())
        place, sections = cell.soma(0.5), list({segment.sec: None for segment in cell.sites})
        ranges = {corerun.Range(sections, "gbar_cx_kdr"): 0.002, corerun.Range(sections, "g_pas"): 5e-5}
        vary = [(ref, about(value, len(ref.segments()))) for ref, value in ranges.items()]
    clamp = h.IClamp(place)
    clamp.dur, clamp.amp = 1e9, CURRENT if args.cell == "hh" else 1
    record = [place._ref_v]

    forward, _ = timed(lambda: corerun.sweep(args.tstop, vary, record, args.gpu))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # KiB
    seconds, (losses, _) = timed(lambda: corerun.gradient(args.tstop, vary, record, squares, args.gpu))
    figures = {
        "parameters": sum(values.shape[1] for _, values in vary),
        "forward": forward,
        "gradient": seconds,
        "ratio": seconds / forward,
        "loss": losses[0],
        "host_megabytes": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e6,
    }
    print(json.dumps(figures | (in_jaxley(densities, args.tstop, args.gpu) if args.jaxley else {})))


if __name__ == "__main__":
    main()
