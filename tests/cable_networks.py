"""What the random networks add to their cables: extracellular layers and fields, or cuts by multisplit.
Each class is mixed into random_networks.Network."""

import os


def use_layer():
    """NEURON refuses extracellular before it loads a CORENEURONLIB, so these runs go through the layer."""
    import corerun

    if device := os.environ["CORERUN_TEST_DEVICE"]:
        corerun.enable(gpu=device == "gpu", strict=True)


class Layers:
    """Unless `varied`, the first cells take each form of the solver in turn, so that all share kernels."""

    THREADS = (1,)
    FORMS = ("double cable", "real layers", "imposed", "none")

    def __init__(self, h, pc, seed, ties, varied):
        self.layered, self.forms = [], []
        self.layer_count = int(h.nlayer_extracellular())
        if varied:
            self.layer_count = (2, 1, 2, 3, 2, 5)[seed % 6]
            h.nlayer_extracellular(self.layer_count)
        h.CVode().use_fast_imem(varied and seed % 4 < 2)
        super().__init__(h, pc, seed, ties, varied)
        self.add_fields()
        self.add_voltage_clamp()
        if self.layered:
            self.watch_layers()

    def cell(self):
        sections = super().cell()
        first = len(self.forms) < 3 and not self.varied
        self.forms.append(self.FORMS[len(self.forms)] if first else self.pick(self.FORMS))
        share = self.pick([1, 1, 0.6])
        for section in sections if self.forms[-1] != "none" else ():
            if (section is sections[0] and first) or self.random.random() < share:
                self.add_layers(section, self.forms[-1])
        return sections

    def add_layers(self, section, form):
        section.insert("extracellular")
        self.layered.append(section)
        real = {"imposed": 0, "double cable": 1, "real layers": self.layer_count}[form]
        for segment in section:
            segment.e_extracellular = self.uniform(-3, 3)
            for k in range(real):
                segment.xraxial[k] = 10 ** self.uniform(1, 5)
                segment.xg[k] = 10 ** self.uniform(-3, 0)
                segment.xc[k] = self.pick([0, self.uniform(0.01, 1)])

    def add_fields(self):
        h = self.h
        times = h.Vector(sorted([0, 30, *(self.uniform(0, 20) for _ in range(12))]))
        for section in self.random.sample(self.layered, len(self.layered) // 2):
            continuous = self.random.random() < 0.5
            for segment in section:
                values = h.Vector([self.uniform(-10, 10) for _ in times])
                values.play(segment._ref_e_extracellular, times, continuous, sec=section)
                self.keep += [times, values]

    def add_voltage_clamp(self):
        for _ in self.some(2):
            clamp = self.h.SEClamp(self.pick(self.segments).sec(self.pick([0.5, 0.5, 1])))
            clamp.rs, clamp.dur1, clamp.amp1 = (
                self.uniform(1, 200),
                self.uniform(1, 9),
                self.uniform(-70, -40),
            )
            self.points.append(clamp)
            self.watch("clamp", clamp._ref_i, clamp)

    def watch_layers(self):
        segment = self.pick(self.layered)(0.5)
        if not self.varied or self.random.random() < 0.5:
            self.watch("i_membrane", segment._ref_i_membrane)
            stimulus = self.h.IClamp(segment)  # or a lone segment's is only rounding noise
            stimulus.delay, stimulus.dur, stimulus.amp = 1, 1, 0.01
            self.points.append(stimulus)
        if self.random.random() < 0.3 and segment.xg[0] < 1:
            self.watch("vext", segment._ref_vext[0])
        self.watch("end", segment.sec(1)._ref_v)

    def between(self, stop):
        super().between(stop)
        if self.layered:
            self.pick(self.layered)(0.5).e_extracellular += self.uniform(-5, 5)

    def model(self):
        return super().model() | {"initialised": use_layer}

    def vext(self, section, layer, x):
        """Python's seg.vext gives the first layer whatever the index."""
        self.h(f"hoc_ac_ = vext[{layer}]({x})", sec=section)
        return self.h.hoc_ac_

    def final(self):
        values = super().final()
        segments = [segment for section in self.layered for segment in section]
        values["i_membrane at the end"] = [segment.i_membrane for segment in segments]
        values["i_cap"] = [segment.i_cap for segment in self.segments]
        values["vext at the end"] = [
            self.vext(section, layer, x)
            for section in self.layered
            for layer in range(self.layer_count)
            for x in (0.5, 1)
        ]
        if self.h.CVode().use_fast_imem():
            values["i_membrane_"] = [end.i_membrane_ for cell in self.cells for end in cell[-1].allseg()]
        return values


class Splits:
    """Cuts sections off their parents, and lets multisplit solve the pieces as one. A piece can have at most
    two cuts."""

    def __init__(self, h, pc, seed, ties, varied):
        self.cuts = []
        super().__init__(h, pc, seed, ties, varied)
        for number, (section, site) in enumerate(self.cuts):
            pc.multisplit(section.orientation(), number, sec=section)
            pc.multisplit(site.x, number, sec=site.sec)
        if self.cuts:
            pc.multisplit()

    def cell(self):
        sections = super().cell()
        sites = [(section, section.parentseg()) for section in sections[1:]]
        sites = [(section, site) for section, site in sites if site.x != site.sec.orientation()]
        chosen = self.random.sample(sites, min(len(sites), self.pick([1, 2, 2])))
        if len(chosen) == 2 and chosen[0][1] == chosen[1][1]:
            chosen.pop()
        for section, _ in chosen:
            self.h.disconnect(sec=section)
        self.cuts += chosen
        return sections
