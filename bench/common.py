"""What the three builders of the workloads (NEURON, numpy and Arbor) agree on."""

import hashlib
from collections.abc import Iterable

KINDS = ("ring", "active", "points", "tight", "gaps", "uneven", "cortex", "channels")
WITH_GAPS = ("gaps", "uneven")
RING, INPUTS, DT = 16, 100, 0.025
GIANT_EVERY, GIANT_SCALE = 256, 51  # which cells of `uneven` have longer dendrites, and how many times longer


class Draws:
    """A cell's own stream of integers below n, so that a network does not depend on who builds which cell."""

    def __init__(self, gid: int) -> None:
        self.x = (gid + 1) * 2654435761 % 2**32

    def __call__(self, n: int) -> int:
        self.x = (1664525 * self.x + 1013904223) % 2**32
        return (self.x >> 8) % n


def raster_hash(times: Iterable[float], gids: Iterable[float]) -> str:
    raster = sorted((round(t / DT), int(gid)) for t, gid in zip(times, gids))
    return hashlib.sha256(repr(raster).encode()).hexdigest()[:12]
