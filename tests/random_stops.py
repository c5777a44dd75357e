"""Random networks whose script talks during the run: it stays idle for a while, and then reads or changes the
model by a random route. tests/random_networks.py runs them with --kind talking."""

HOC = """
objref talker_object, talker_python
talker_value = 0
func read_inner() { return v(0.5) + m_hh(0.5) }
func read_outer() { return read_inner() }
proc write_inner() { gkbar_hh(0.5) *= $1 }
proc write_outer() { write_inner($1) }
func read_pointer() { return $&1 }
proc write_pointer() { $&1 += $2 }
func read_all() { local sum, x
    sum = 0
    forall for (x) sum += v(x)
    return sum
}
proc write_all() { forall if (ismembrane("hh")) gl_hh *= $1 }
func read_segments() { local sum, x
    sum = 0
    for (x, 0) sum += ina(x)
    return sum
}
proc talk() { talker_python.talk() }
"""

OWN_ADVANCE = "proc advance() { fadvance()  talk() }"
WAYS = ["events", "fadvance", "pieces", "psolves", "scatter", "advance"]


class Routes:
    """Each read_ returns numbers. What they use was taken before the run."""

    def __init__(self, network):
        h, self.network = network.h, network
        self.h, self.soma = h, network.pick(network.cells)[0]
        self.segment = self.soma(0.5)
        self.hh, self.sodium = self.segment.hh, self.segment.na_ion
        self.variable = next(variable for variable in self.hh if variable.name() == "n_hh")
        self.v, self.conductance = self.segment._ref_v, self.hh._ref_gnabar
        self.synapse = network.synapse(h.ExpSyn, 0)
        self.stimulus = h.NetStim()
        self.stimulus.start, self.stimulus.interval, self.stimulus.number, self.stimulus.noise = (
            0.5,
            2,
            1e9,
            0.5,
        )
        self.stimulus.noiseFromRandom123(1, 2, 3)
        self.netcon = h.NetCon(self.stimulus, self.synapse, 0, 0.7, 0.004)
        self.weights = self.netcon.weight
        self.clamp, self.played = h.IClamp(self.segment), h.IClamp(self.segment)
        self.clamp.dur = self.played.dur = 1e9
        self.wave = h.Vector([network.uniform(0, 0.1) for _ in range(100)])
        self.wave.play(self.played, self.played._ref_amp, 0.3)
        self.view = self.wave.as_numpy()
        self.trace, self.samples = h.Vector().record(self.v), h.Vector().record(self.v, 0.37)
        self.detector, self.spikes = h.NetCon(self.v, None, sec=self.soma), h.Vector()
        self.counter, self.counted = h.APCount(self.segment), h.Vector()
        self.counter.record(self.counted)
        h.NetCon(self.stimulus, None).record(self.spikes)
        self.pointers, self.values, self.state = h.PtrVector(4), h.Vector(4), None
        for k, pointer in enumerate([self.v, self.hh._ref_h, self.synapse._ref_g, self.clamp._ref_amp]):
            self.pointers.pset(k, pointer)
        self.extra = []
        h.talker_object = self.synapse

    def factor(self):
        return self.network.uniform(0.8, 1.2)

    def in_soma(self, statement):
        assert self.h(statement, sec=self.soma)
        return [self.h.talker_value]

    def read_segment(self):
        return [self.segment.v, self.segment.m_hh, self.segment.ina, self.soma(1).v, self.segment.i_cap]

    def read_section(self):
        return [self.soma.v, self.soma.h_hh]

    def read_mechanism(self):
        return [self.hh.m, self.sodium.ina, self.hh.gk, self.hh.il]

    def read_variable(self):
        return [self.variable[0]]

    def read_by_iterating(self):
        return [
            variable[0] for mechanism in self.segment if mechanism.name() == "hh" for variable in mechanism
        ]

    def read_reference(self):
        return [self.v[0], self.h.read_pointer(self.v)]

    def read_past_reference(self):
        return self.h.Vector().from_double(2, self.network.cells[0][0](0.5)._ref_v)

    def read_process(self):
        return [self.synapse.g, self.synapse.i, self.played.amp, self.played.i, self.counter.n]

    def read_gather(self):
        self.pointers.gather(self.values)
        return [*self.values, self.pointers.getval(1)]

    def read_by_new_pointer(self):
        first = self.pointers.pset(1, self.network.pick([self.hh._ref_h, self.hh._ref_n]))
        return [first, self.pointers.getval(1)]

    def read_statement(self):
        return self.in_soma("talker_value = v + n_hh + talker_object.g")

    def read_procedure(self):
        return [self.h.read_outer(sec=self.soma), self.h.read_segments(sec=self.soma)]

    def read_everything(self):
        return [self.h.read_all()]

    def read_records(self):
        return [
            number
            for vector in (self.trace, self.samples, self.spikes, self.counted)
            for number in (len(vector), vector.sum() if len(vector) else 0)
        ]

    def read_description(self):
        return self.soma.psection()["density_mechs"]["hh"]["m"]

    def read_stream(self):
        return [self.stimulus.ranvar.get_seq()]

    def read_global(self):
        return [self.h.celsius, self.h.usetable_hh, self.h.t]

    def write_voltage(self):
        self.segment.v += 5 * self.factor()

    def write_parameter(self):
        self.segment.gkbar_hh *= self.factor()

    def write_section(self):
        self.soma.gl_hh *= 2 * self.factor()

    def write_state(self):
        self.hh.h *= self.factor()

    def write_mechanism(self):
        self.hh.el = -54 * self.factor()

    def write_variable(self):
        self.variable[0] = 0.4 * self.factor()

    def write_ion(self):
        self.sodium.ena = 50 * self.factor()

    def write_reference(self):
        self.conductance[0] = 0.12 * self.factor()

    def write_pointer(self):
        self.h.write_pointer(self.v, self.factor())

    def write_clamp(self):
        self.clamp.amp = 0.2 * self.factor()

    def write_synapse(self):
        self.synapse.g += 0.002
        self.synapse.tau *= self.factor()

    def write_scatter(self):
        self.pointers.gather(self.values)
        self.pointers.scatter(self.values.mul(self.factor()))

    def write_element(self):
        self.pointers.setval(2, 0.003 * self.factor())

    def write_statement(self):
        self.in_soma(f"{{ v += {self.factor()}  talker_object.e += 3 }}")

    def write_along_section(self):
        self.in_soma(f"{{ h_hh *= {self.factor()}  n_hh(0.1:0.8) = 0.3:0.5  v(0.3:1) += 1:{self.factor()} }}")

    def write_procedure(self):
        self.h.write_outer(self.factor(), sec=self.soma)

    def write_everywhere(self):
        self.h.write_all(self.factor())

    def write_weight(self):
        self.weights[0] = 0.008 * self.factor()

    def write_delay(self):
        self.netcon.delay = self.factor()

    def write_threshold(self):
        self.detector.threshold = -20 * self.factor()

    def write_activity(self):
        self.netcon.active(not self.netcon.active())

    def write_event(self):
        self.netcon.event(self.network.pc.t(0) + self.factor())

    def write_stimulus(self):
        self.stimulus.interval *= self.factor()

    def write_stream(self):
        self.stimulus.ranvar.set_seq(7)

    def write_view(self):
        self.view[:] = 0.1 * self.factor()

    def write_played(self):
        self.wave.fill(0.1 * self.factor())

    def write_record(self):
        self.trace.resize(0)
        self.samples.resize(0)

    def write_capacitance(self):
        self.segment.cm *= self.factor()

    def write_global(self):
        self.h.ki0_k_ion *= self.factor()
        self.h.celsius *= self.factor()

    # NEURON itself cannot follow these within a step, nor within psolve's loop.

    def reshape_diameter(self):
        self.segment.diam *= self.factor()

    def reshape_length(self):
        self.soma.L *= self.factor()

    def reshape_resistance(self):
        self.soma.Ra *= 3

    def reshape_by_new_process(self):
        clamp = self.h.IClamp(self.segment)
        clamp.dur, clamp.amp = 1e9, 0.1
        self.extra.append(clamp)

    def reshape_by_deletion(self):
        self.extra.clear()

    def reshape_by_moving(self):
        self.clamp.loc(self.network.pick(self.network.segments))

    def reshape_by_saved_state(self):
        self.state = self.h.SaveState()
        self.state.save()
        self.segment.v = 0
        self.state.restore(1)


class Talk:
    """A mixin for a random network."""

    THREADS = (1,)

    def add_gaps(self):
        self.add_idle_gaps()

    def talk(self):
        self.stops += 1
        if self.random.random() < self.chance:
            name = self.pick(self.names)
            self.heard.setdefault(name, [0]).extend(
                getattr(self.routes, name)() or [0]
            )  # one value has no range

    def talk_again(self):
        self.talk()
        self.h.cvode.event(self.h.t + self.uniform(0.1, 1), self.talk_again)

    def run(self, stop):
        h, talk = self.h, self.talk
        if self.way == "events":
            h.cvode.event(0.1, self.talk_again)
            self.pick([h.continuerun, self.pc.psolve])(stop)
        elif self.way == "scatter":
            h.cvode.extra_scatter_gather(0, talk)
            self.pick([h.continuerun, self.pc.psolve])(stop)
            h.cvode.extra_scatter_gather_remove(talk)
        elif self.way == "advance":
            h(OWN_ADVANCE)
            h.continuerun(stop)
            h("proc advance() { fadvance() }")
        while h.t < stop - 1 and self.way in ("fadvance", "pieces", "psolves"):
            if self.way == "fadvance":
                h.fadvance()
            else:
                (h.continuerun if self.way == "pieces" else self.pc.psolve)(h.t + self.uniform(0.1, 1))
            talk()

    def final(self):
        seen = super().final() | self.heard | {"routes": self.routes.read_records()}
        self.h.talker_object = self.h.talker_python = None
        self.h.finitialize()  # empties the queue, whose callbacks hold the network
        return seen

    def model(self):
        h = self.h
        if not h.name_declared("talker_value"):
            h.load_file("stdrun.hoc")
            h(HOC)
        h.talker_python, h.ki0_k_ion, h.nstep_steprun = self, 54.4, 1
        self.way, self.routes, self.heard, self.stops = self.pick(WAYS), Routes(self), {}, 0
        kinds = ("read_", "write_") + ("reshape_",) * (self.way not in ("events", "scatter"))
        names = [name for name in vars(Routes) if name.startswith(kinds)]
        self.names = self.random.sample(names, self.pick([1, 2, 5]))
        self.chance = (
            self.pick([0.2, 0.5]) if self.way in ("events", "pieces", "psolves") else self.pick([0.01, 0.03])
        )
        return super().model() | {"stops": [15], "run": self.run}
