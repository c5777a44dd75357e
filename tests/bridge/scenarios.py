"""Each takes `advance(tstop)` and returns Net.results()."""

import functools

from neuron import h

from bridge.parts import Net, cvode, pc


def add_event_state(net):
    """WATCHes, movable and weighted self events, RANDOM streams, and a spike queued as one item."""
    flips = [net.hold(h.Flip(soma(0.5))) for soma in net.somas]
    relay, noise = net.hold(h.Relay()), net.hold(h.NetStim())
    noise.start, noise.interval, noise.number, noise.noise = 0, 4, 1e9, 1
    noise.noiseFromRandom123(3, 1, 4)
    net.inputs = [net.connect(k, flip, 1.1, 0.5 + k, 3.3 + k) for k, flip in enumerate(flips)]
    net.hold(net.connect(0, relay, 1.7, 2, 4.4))
    net.hold(h.NetCon(relay, net.synapses[2], 0, 1.3, 0.002))
    net.hold(h.NetCon(flips[1], net.synapses[0], 0, 1.9, 0.001))
    net.fan = [h.NetCon(noise, synapse, 0, 5.2, 0.001) for synapse in net.synapses]
    for k, flip in enumerate(flips):
        flip.noise.set_ids(k, 7, 9)
    names = ("ups", "downs", "timeouts", "echoes")
    return lambda: (
        {name: [getattr(flip, name) for flip in flips] for name in names}
        | {
            "relayed": [relay.total],
            "seen": [netcon.weight[2] for netcon in net.inputs],
            "gates": [soma(0.5).hh.n for soma in net.somas],
        }
    )


def stop_and_go(advance, threads=1):
    net = Net(advance)
    state = add_event_state(net)
    pc.nthread(threads)
    net.start()
    for k, stop in enumerate([0.05, 2.6, 2.9, 5.02, 9, 14.4, 21, 33.3]):
        advance(stop)
        for _ in range(k % 3):
            h.fadvance()
    return net.results(**state())


def stop_and_go_in_threads(advance):
    return stop_and_go(advance, threads=2)


def stop_and_go_in_bins(advance):
    cvode.queue_mode(1)
    return stop_and_go(advance)


def changes_between_calls(advance):
    net = Net(advance)
    state = add_event_state(net)
    net.start()
    changes = [
        lambda: setattr(net.somas[0], "gkbar_hh", 0.03),
        lambda: net.links[0].weight.__setitem__(0, 0.01),
        lambda: setattr(net.links[1], "delay", 1.5),
        lambda: net.fan[0].active(False),
        lambda: net.fan.pop(),
        lambda: setattr(h, "celsius", 9),
        lambda: (setattr(net.dendrites[1], "diam", 2), h.fcurrent()),  # NEURON wants it brought up to date
        lambda: setattr(h, "dt", 0.0125),
        lambda: net.hold(net.connect(2, net.synapses[1], 1.2)).event(h.t + 0.4),
        lambda: setattr(net.detectors[0], "threshold", -30),
    ]
    for k, change in enumerate(changes):
        advance(4.1 * (k + 1))
        change()
    advance(50)
    return net.results(**state())


def structure_changed(advance):
    net = Net(advance)
    net.start()
    advance(8)
    net.dendrites[0].nseg = 7
    extra = net.hold(h.IClamp(net.dendrites[0](0.9)))
    extra.dur, extra.amp = 1e9, 0.1
    h.fadvance()
    advance(20)
    return net.results()


def second_order_and_membrane_current(advance):
    net = Net(advance)
    cvode.use_fast_imem(1)
    net.watch("i_membrane", net.dendrites[1](0.5)._ref_i_membrane_)
    net.watch("ina", net.somas[1](0.5)._ref_ina)
    net.watch("t", h._ref_t)
    net.start()
    for order in (0, 1, 2):
        h.secondorder = order
        h.dt = 0.025 + 0.005 * order  # NEURON notices the order only with a new dt
        advance(8 * (order + 1))
    return net.results(last=[segment.i_membrane_ for segment in net.dendrites[0]])


def odd_netcons(advance):
    net = Net(advance)
    dendrite = net.dendrites[0]
    second = net.hold(h.NetCon(dendrite(0.2)._ref_v, None, -40, 0, 0, sec=dendrite))
    pc.set_gid2node(10, pc.id())
    pc.cell(10, second)
    pc.spike_record(10, net.times, net.gids)
    sourceless = net.hold(h.NetCon(None, net.synapses[1], 0, 0, 0.01))
    net.hold(h.NetCon(None, None))
    net.links[2].active(False)
    net.start()
    sourceless.event(3.21)
    sourceless.event(1e6)
    advance(20)
    return net.results()


def pattern_stim(advance):
    net = Net(advance)
    for gid in (100, 101):
        netcon = net.hold(pc.gid_connect(gid, net.synapses[gid - 100]))
        netcon.delay, netcon.weight[0] = 1.5, 0.0007
    net.hold(h.PatternStim()).play(
        h.Vector([0.0713 * k for k in range(400)]), h.Vector([100 + k % 3 for k in range(400)])
    )
    net.start()
    for stop in (3, 11.1, 20):
        advance(stop)
        h.fadvance()
    return net.results()


def records_of_inputs(advance):
    """A PatternStim sends its spikes in groups, ahead of time."""
    net, counts = Net(advance), []
    for gid, target in (100, net.synapses[0]), (101, net.synapses[1]):
        net.record[f"heard {gid}"] = h.Vector()
        net.hold(pc.gid_connect(gid, target)).record(net.record[f"heard {gid}"])
    times, gids = h.Vector([0.0713 * k for k in range(400)]), h.Vector([100 + k % 3 for k in range(400)])
    net.hold(h.PatternStim()).play(times, gids)
    net.start()
    for stop in (3, 11.1, 16):
        advance(stop)
        counts.append(len(net.record["heard 101"]))
    return net.results(counts=counts)


def old_stimuli(advance):
    net, seen = Net(advance), []
    cvode.use_fast_imem(1)
    h("{fstim(3)  fstim(0, 0.5, 1, 3, 0.2)  fstim(2, 1, 2.0125, 4, -0.1)}", sec=net.dendrites[0])
    h("{fsyn(2)  fsyn(1, 0.2, 3, 1.5, 0.01, -20)}", sec=net.dendrites[1])
    h("{fclamp(3, 0.5)}", sec=net.somas[2])
    for level in ("0, 2, -70", "1, 3, -20", "2, 4, -80"):
        # NEURON's fclamp returns twice when it sets a level, and crashes unless it has a caller to leave.
        h(f"func set_level() {{ return fclamp({level}) }}\n{{set_level()}}")
    for k, site in enumerate([net.dendrites[0](0.5), net.dendrites[1](0.2), net.somas[2](0.5)]):
        net.watch(f"membrane current {k}", site._ref_i_membrane_)
    net.start()
    for stop in (4, 7, 12):
        advance(stop)
        seen += [h.fsyng(1), h.fsyni(1), h.fstimi(2), h.fclampv()]
        h("fstim(0, 0.5, 8, 2, 0.3)", sec=net.dendrites[0])
    results = net.results(seen=seen)
    h("{fstim(0)  fsyn(0)  fclamp(0, 0.5)}", sec=net.somas[0])
    return results


def gap_junctions(advance):
    net = Net(advance)
    for k, soma in enumerate(net.somas):
        pc.source_var(soma(0.5)._ref_v, k, sec=soma)
    pc.source_var(net.somas[0](0.5)._ref_ek, 3, sec=net.somas[0])
    for k in range(4):
        junction = net.hold(h.Junction(net.somas[(k + 1) % 3](0.5)))
        pc.target_var(*[junction] * (k % 2), junction._ref_other, k)
    pc.setup_transfer()
    net.start()
    advance(7)
    advance(15)
    return net.results()


def plays_and_samples(advance):
    net = Net(advance)
    soma, amps = net.somas[0](0.5), [clamp._ref_amp for clamp in net.clamps]
    net.hold(h.Vector([0, 0.3, 0.1, 0.4])).play(amps[0], 3.3)
    net.hold(h.Vector([-20, -70])).play(net.dendrites[0](0.5)._ref_v, net.hold(h.Vector([4.01, 12])))
    knots = net.hold(h.Vector([0, 6, 6, 13, 40]))
    net.hold(h.Vector([0, 0.4, 0, 0.5, 0.1])).play(amps[1], knots, True)
    net.hold(h.Vector([0.3, 0, 0.4, 0, 0.2])).play(amps[2], knots, net.hold(h.Vector([1, 3])))
    net.hold(h.Vector([0.001, 0.02])).play(net.links[0]._ref_weight[0], 5)
    net.watch("every 0.1", soma._ref_v, 0.1)
    net.watch("every 0.01", soma.hh._ref_m, 0.01)
    net.watch("t every 0.33", h._ref_t, 0.33)
    listed = net.hold(h.Vector([0, 3.5, 3.51, 10, 17.2, 100]))
    net.watch("listed", soma._ref_v, listed)
    if advance.route == "continuerun":  # NEURON's psolve records the time at which it was called
        net.watch("t listed", h._ref_t, listed)
    counter = net.hold(h.APCount(soma))
    counter.record(net.record.setdefault("counted", h.Vector()))
    net.start()
    for stop in (2, 6, 10, 25):
        advance(stop)
    return net.results()


def statics_of_mechanisms(advance):
    net = Net(advance)
    net.dendrites[0].insert("carried")
    net.dendrites[1].insert("threaded")
    h.table_shape_carried(net.hold(h.Vector([1, 3, 2])), net.hold(h.Vector([-70, -50, 0])))
    h.table_surface_carried(net.hold(h.Vector([1, 2, 3, 4, 5, 6]))._ref_x[0], 2, -80, 0, 3, 0, 20)
    h.table_level_carried(2.5)
    h.seed_carried = h.seed_threaded = 1.25
    net.start()
    h.seed_carried = h.seed_threaded = 7  # too late for the LOCALs and the TABLE
    advance(15)
    h.celsius = 8  # which brings the TABLE up to date
    advance(20)
    return net.results()


def build_channel(name, ion, point=False):
    channel = h.KSChan(point)
    channel.name(name)
    channel.ion(ion)
    return channel


def set_rates(transition, kind, *functions):
    transition.type(kind)
    for direction, (form, numbers, *limits) in enumerate(functions):
        transition.set_f(direction, form, h.Vector(numbers), *limits)


@functools.cache
def built_channels():
    """Between them, every form of rate, current and transition that the channel builder has."""
    constant, exponential, linoid, sigmoid, steady, tau, table = range(1, 8)
    gated = build_channel("gated", "na")
    for name, power in (("m", 3), ("h", 1), ("slow", 5)):
        gated.add_hhstate(name).gate().power(power)
    set_rates(gated.trans(0), 0, (linoid, [1, 0.1, -40]), (exponential, [4, -1 / 18, -65]))
    set_rates(gated.trans(1), 1, (sigmoid, [1, 0.14, -62]), (table, [8, 3, 1, 0.8], -70, 20))
    set_rates(gated.trans(2), 1, *[(form, [0.1, -30, -2, 0.4, 3]) for form in (steady, tau)])

    scheme = build_channel("scheme", "k")
    scheme.iv_type(2)
    scheme.add_hhstate("n")
    set_rates(scheme.trans(0), 1, (sigmoid, [1, -0.1, -40]), (constant, [2]))
    gate = scheme.add_ksstate(None, "C").gate()
    scheme.add_ksstate(gate, "O").frac(1)
    scheme.add_ksstate(gate, "bound").frac(0.3)
    gate.power(2)
    set_rates(scheme.add_transition(1, 2), 1, (sigmoid, [1, -0.08, -30]), (constant, [1.5]))
    binding = scheme.add_transition(2, 3)
    binding.type(3, "nai")
    binding.stoichiometry(2)
    for direction, rate in enumerate((0.01, 0.5)):
        binding.set_f(direction, constant, h.Vector([rate]))

    tabled = build_channel("Tabled", "NonSpecific", point=True)
    tabled.add_hhstate("q").gate().power(4)
    set_rates(tabled.trans(0), 0, (exponential, [0.3, 0.03, -40]), (sigmoid, [0.5, 0.1, -50]))
    tabled.usetable(1, 16, -100, 100)
    return gated, scheme, tabled


def channel_builder(advance):
    gated = built_channels()[0]
    net = Net(advance)
    soma = net.somas[0].insert("gated").insert("scheme")
    soma.gmax_gated, soma.pmax_scheme = 0.05, 2e-5
    point = net.hold(h.Tabled(net.somas[1](0.5)))
    point.gmax, point.e = 0.02, -80
    net.watch("bound", soma(0.5)._ref_bound_scheme)
    net.watch("current", point._ref_i)
    net.start()
    for stop, rate in ((8, 1), (20, 1.5)):
        gated.trans(0).parm(0)[0] = rate
        advance(stop)
    gated.trans(0).parm(0)[0] = 1
    return net.results()


def longitudinal_diffusion(advance):
    net = Net(advance, count=2)
    branch = net.hold(h.Section(name="branch"))
    branch.L, branch.diam, branch.nseg, branch.rallbranch = 30, 2, 3, 2
    branch.connect(net.somas[1](0))
    for section in [branch, net.somas[1], net.dendrites[1]]:
        section.insert("spread")
    net.start()
    advance(10)
    return net.results(ki=[54.4 - segment.ki for segment in [*branch, *net.dendrites[1]]])


def callbacks(advance):
    net = Net(advance)
    seen = []

    def tick():
        seen.extend((h.t, net.somas[0].v, len(net.record["v0"])))
        net.clamps[1].amp = 0.2 + 0.01 * (h.t % 7)
        cvode.event(h.t + 1, tick)

    net.watch("every 0.1", net.somas[1](0.5)._ref_v, 0.1)
    net.start()
    cvode.event(1, tick)
    cvode.event(4.013, lambda: seen.append(h.t))
    cvode.event(7.777, lambda: seen.append(h.t), net.clamps[0], 0)
    advance(20)
    return net.results(seen=seen)


def callbacks_that_change_the_run(advance):
    """NEURON's continuerun obeys each of these at once, and its psolve only from the next call on."""
    net = Net(advance)
    net.start()
    for when, statement in ((3, "celsius = 12"), (5, "dt = 0.05"), (7, "t += 1")):
        cvode.event(when, statement)
    advance(12)
    advance(20)
    return net.results()


def spike_callbacks(advance):
    net = Net(advance)
    seen = []

    def spiked():
        seen.extend((h.t, net.somas[2].v))
        net.clamps[0].amp += 0.02

    net.detectors[1].record(spiked)
    stimulus = net.hold(h.NetStim())
    stimulus.start, stimulus.interval, stimulus.number = 3.14, 6.5, 3
    net.hold(h.NetCon(stimulus, net.synapses[0], 0, 1, 0.002)).record(spiked)
    net.start()
    advance(30)
    return net.results(seen=seen)


def plays_into_statements(advance):
    net = Net(advance)
    h("played = 0")
    net.hold(h.Vector([1, 2, 3])).play("played = played + $1 * t", 4.4, sec=net.somas[0])
    probe = net.hold(h.Probe(net.somas[0](0.5)))
    probe.seed(5)
    probe._ref_input = probe._ref_spare = net.somas[0](0.5)._ref_v
    probe._ref_output = net.clamps[0]._ref_amp
    net.hold(h.Vector([-0.001, 0.0005, -0.0002])).play(h._ref_gain_Probe, 5.1)
    net.start()
    advance(20)
    return net.results(played=[h.played])


def plays_into_netcons(advance):
    net = Net(advance)
    net.hold(h.Vector([2.3, 6, 9])).play(net.links[0]._ref_delay, 7)
    net.hold(h.Vector([10, 100, -30])).play(net.detectors[1]._ref_threshold, 11)
    net.start()
    advance(35)
    return net.results()


def saved_and_restored(advance):
    net = Net(advance)
    net.watch("every 0.5", net.somas[1](0.5)._ref_v, 0.5)
    net.start()
    advance(4)  # spikes are on their way
    state = h.SaveState()
    state.save()
    advance(15)
    net.start()
    state.restore()
    advance(20)
    return net.results()


def stopped_by_a_callback(advance):
    net = Net(advance)
    h.steps_per_ms = 5
    h.setdt()
    net.start()
    cvode.event(6.33, "stoprun = 1")
    advance(20)
    stops = [h.t]
    h.stoprun = 0
    net.detectors[0].record("stoprun = 1")
    cvode.event(25)
    advance(30)
    return net.results(stops=[*stops, h.t])


def sources_without_gids(advance):
    net = Net(advance, gids=False)
    soma = net.somas[0]
    gate = net.hold(h.NetCon(soma(0.5).hh._ref_n, net.synapses[1], 0.6, 0, 0.003, sec=soma))
    gate.record(net.times, net.gids, 9)
    net.start()
    advance(20)
    return net.results()


def pointers_outside_the_cells(advance):
    net = Net(advance)
    h("drive = 0.5")
    h.gain_Probe = 1
    sums = h.Vector(2)
    probe = net.hold(h.Probe(net.somas[0](0.5)))
    probe.seed(5)
    probe._ref_input, probe._ref_output = h._ref_drive, sums._ref_x[1]
    net.hold(h.Vector([0.5, 2, -1])).play(h._ref_drive, 3)
    net.watch("sum", sums._ref_x[1])
    net.start()
    advance(5)
    handed_back = [*sums, h.drive, h.latest_Probe]
    probe._ref_input = net.somas[1](0.5)._ref_v
    advance(12)
    results = net.results(handed_back=handed_back)
    net.start()
    results["record"]["drawn by the next INITIAL"] = [probe.total]
    return results
