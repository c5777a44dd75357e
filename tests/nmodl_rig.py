"""One small cell, or one artificial cell, for each mechanism under test, all in one model."""

import functools
from pathlib import Path

from support import FAST_COMPILER, difference, simulate

MODS = Path(__file__).parent / "mod"
PARAMETER, ASSIGNED, STATE = 1, 2, 3
EXACT = {"flags": ["--exact"], "env": {"CORERUN_CC": FAST_COMPILER}}  # as unoptimised as NEURON's side


class Rig:
    """Builds the cells and gathers what `support.simulate` wants. Every name of a result starts with that of
    its mechanism and a colon."""

    def __init__(self, h, pc, clamp="IClamp"):
        self.h, self.pc, self.clamp = h, pc, getattr(h, clamp)
        self.keep, self.record, self.finals, self.gids = [], {}, {}, 0

    def cell(self, name, amp=0.08):
        """A soma and a tapering dendrite, under a current step."""
        h = self.h
        soma, dend = h.Section(name=f"{name}_soma"), h.Section(name=f"{name}_dend")
        soma.L = soma.diam = 14
        dend.L, dend.nseg, dend.Ra = 150, 3, 150
        dend.connect(soma)
        for segment in dend:
            segment.diam = 2 - segment.x
        for section in (soma, dend):
            section.insert("pas")
            section.g_pas, section.e_pas = 2e-4, -65
        step = self.clamp(soma(0.5))
        step.delay, step.dur, step.amp = 2, 11, amp
        self.keep += [soma, dend, step]
        self.trace(name, "v", soma(0.5)._ref_v)
        return soma, dend

    def trace(self, name, what, reference):
        self.record[f"{name}:{what}"] = self.h.Vector().record(reference)

    def final(self, name, what, function):
        self.finals[f"{name}:{what}"] = function

    def final_fields(self, name, mechanism, owners):
        """Compares every RANGE variable of `owners`, segments or processes, at the end."""
        text = self.h.ref("")
        for kind in (PARAMETER, ASSIGNED, STATE):
            standard = self.h.MechanismStandard(mechanism, kind)
            for k in range(int(standard.count())):
                size = int(standard.name(text, k))
                self.final(name, text[0], functools.partial(read_field, owners, text[0], size))

    def density(self, name):
        soma, dend = self.cell(name)
        segments = [*soma.insert(name), *dend.insert(name)]
        for k, segment in enumerate(segments):
            if hasattr(segment, f"gbar_{name}"):
                setattr(segment, f"gbar_{name}", getattr(segment, f"gbar_{name}") * (1 + k / 7))
        self.final_fields(name, name, segments)
        return soma, dend

    def point(self, name, mechanism=None, **values):
        """`values` are set on the instance at the soma; a second one sits in the dendrite."""
        soma, dend = self.cell(name)
        processes = [getattr(self.h, mechanism or name)(segment) for segment in (soma(0.5), dend(0.9))]
        for field, value in values.items():
            setattr(processes[0], field, value)
        self.keep += processes
        self.final_fields(name, mechanism or name, processes)
        return processes

    def artificial(self, name, mechanism=None, **values):
        process = getattr(self.h, mechanism or name)()
        for field, value in values.items():
            setattr(process, field, value)
        self.keep.append(process)
        self.listen(name, process)
        self.final_fields(name, mechanism or name, [process])
        return process

    def listen(self, name, process):
        self.gids += 1
        self.pc.set_gid2node(self.gids, self.pc.id())
        self.pc.cell(self.gids, self.h.NetCon(process, None))
        self.final(name, "gid", lambda gid=self.gids: [gid])

    def drive(self, name, target, weights=(1, 0.6)):
        """A regular train for each weight. No two events coincide, since NEURON does not fix their order."""
        for k, weight in enumerate(weights):
            train = self.h.NetStim()
            train.start, train.interval, train.number = 0.513 + 0.77 * k, 1.9071 + 0.4113 * k, 100
            connection = self.h.NetCon(train, target, 0, 1, weight)
            self.keep += [train, connection]
            self.final(name, f"weights{len(self.keep)}", functools.partial(read_weights, connection))

    def model(self, **more):
        def final():
            return {name: function() for name, function in self.finals.items()}

        return {"stops": [8, 20], "keep": self.keep, "record": self.record, "final": final, **more}


def read_field(owners, field, size):
    field = "delay" if field == "del" else field
    values = [getattr(owner, field) for owner in owners]
    if size > 1:
        return [value[k] for value in values for k in range(size)]
    return values


def read_weights(connection):
    return [connection.weight[k] for k in range(int(connection.wcnt()))]


@functools.cache
def run(build, folder, device=None, exact=False):
    """The result, or the failure, so that neither is made twice."""
    try:
        return simulate(build, device, mods=folder, **(EXACT if exact else {}))
    except AssertionError as failure:
        return failure


def part(result, name):
    """What belongs to one mechanism."""
    if isinstance(result, AssertionError):
        raise result
    record = {key: values for key, values in result["record"].items() if key.startswith(f"{name}:")}
    gids = record.get(f"{name}:gid", [])
    return {"record": record, "spikes": [spike for spike in result["spikes"] if spike[0] in gids]}


def assert_agrees(build, folder, name, device, exact=False):
    want, got = part(run(build, folder), name), part(run(build, folder, device, exact), name)
    assert want["record"], f"the model has no {name}"
    if f"{name}:gid" in want["record"]:
        assert want["spikes"], f"{name} never fires"
    why = difference(want, got, exact)
    assert why is None, why
