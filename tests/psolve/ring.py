"""A small ring of cells with noisy input, shared out among however many ranks there are."""

from support import BENCH

CELLS = 9
MODS = BENCH / "mod" / "gaps"


class Cell:
    def __init__(self, h, pc, gid, seed):
        self.soma, self.dendrite = h.Section(), h.Section()
        self.dendrite.connect(self.soma)
        self.soma.L = self.soma.diam = 15
        self.dendrite.L, self.dendrite.diam, self.dendrite.nseg = 100 + 10 * gid, 1, 1 + gid % 4
        self.soma.insert("hh")
        self.dendrite.insert("pas")
        self.synapse = h.ExpSyn(self.dendrite(0.2))
        self.synapse.tau = 1.5
        self.noise = h.NetStim()
        self.noise.start, self.noise.interval, self.noise.noise, self.noise.number = 0, 9, 1, 1e9
        self.noise.noiseFromRandom123(gid, seed, 0)
        self.keep = [h.NetCon(self.noise, self.synapse, 0, 0.1, 0.01)]
        pc.set_gid2node(gid, pc.id())
        pc.cell(gid, h.NetCon(self.soma(0.5)._ref_v, None, -15, 1, 0, sec=self.soma))
        self.v = h.Vector().record(self.soma(0.5)._ref_v)

    def listen(self, pc, gid):
        for offset, delay in [(1, 0.5), (2, 1.2345), (5, 7)]:
            netcon = pc.gid_connect((gid + offset) % CELLS, self.synapse)
            netcon.weight[0], netcon.delay = 0.001 * offset, delay
            self.keep.append(netcon)

    def couple(self, h, pc, gid):
        pc.source_var(self.soma(0.5)._ref_v, gid, sec=self.soma)
        for peer in (gid - 1, gid + 1):
            gap = h.BenchGap(self.soma(0.5))
            gap.g = 0.002
            pc.target_var(gap, gap._ref_vpeer, peer % CELLS)
            self.keep.append(gap)


def build(h, pc, seed=0):
    """Of four ranks, the first has no cells."""
    idle = pc.nhost() == 4
    cells = {
        gid: Cell(h, pc, gid, seed) for gid in range(CELLS) if idle + gid % (pc.nhost() - idle) == pc.id()
    }
    for gid, cell in cells.items():
        cell.listen(pc, gid)
    return cells


def couple(h, pc, cells):
    for gid, cell in cells.items():
        cell.couple(h, pc, gid)
    pc.setup_transfer()
