"""Models in which a MOD file's meaning hangs on a detail of NEURON's. Importing this starts NEURON."""

from bridge.parts import Net, cvode, h, pc


def divide_among_threads(net):
    """The first thread gets no cell with the mechanisms, and the second two."""
    pc.nthread(3, 0)
    for thread, cells in enumerate([[0], [1, 2], [3]]):
        pc.partition(thread, h.SectionList([net.somas[k] for k in cells]))
    segments = [seg for section in net.dendrites[1:] for seg in section.insert("tally").insert("scaled")]
    for k, seg in enumerate(segments):
        seg.tally.k = seg.scaled.k = 1 + k
    return segments


def copies_in_threads(advance):
    net = Net(advance, count=4)
    segments = divide_among_threads(net)
    net.start()
    advance(4)
    seen = [h.total_tally, h.last_tally, h.calls_tally, h.factor_scaled]
    h.total_tally, h.factor_scaled = -7, 20
    advance(8)
    results = net.results(seen=seen, out=(seg.tally.out for seg in segments))
    del results["record"]["order of the spikes"]  # NEURON lists them thread by thread
    return results


def functions_with_effects(advance):
    net = Net(advance)
    points = [h.Effects(soma(0.5)) for soma in net.somas[:2]]
    for k, point in enumerate(points):
        point.r.set_ids(1, 2, k).set_seq(0)
        for name in "drawn", "decaying", "closed":
            net.watch(f"{name}{k}", getattr(point, f"_ref_{name}"), sec=net.somas[k])
    net.start()
    advance(3)
    final = {"counted": [point.counted for point in points]}
    final |= {"shells": list(points[0].c), "draws": [point.r.get_seq() for point in points]}
    return net.results(**final)


def unlisted_under_second_order(advance, halves=(-50, -50, -50)):
    net = Net(advance)
    h.secondorder = 2
    for soma, half in zip(net.somas, halves):
        soma.insert("unlisted").half_unlisted = half
    h.dt *= 2  # so that each run finds the TABLE filled for another step
    net.start()
    h.dt /= 2
    net.start()
    advance(3)
    return net.results()


def unlisted_and_filled_again(advance):
    return unlisted_under_second_order(advance, (-50, -50, -40))


def pointer_to_membrane_current(advance):
    net = Net(advance)
    cvode.use_fast_imem(1)
    probe = h.Probe(net.somas[0](0.5))
    probe._ref_im = net.somas[0](0.5)._ref_i_membrane_
    for name in "early", "during", "late":
        net.watch(name, getattr(probe, f"_ref_{name}"))
    net.start()
    advance(5)
    return net.results()


def play_into_celsius(advance):
    net = Net(advance)
    net.hold(h.Vector([6.3, 16, 10])).play(h._ref_celsius, 5)
    net.start()
    advance(20)
    advance(30)
    return net.results()


def loops_that_end(advance):
    net = Net(advance)
    points = [h.Endless(net.somas[0](0.5)) for _ in range(7)]
    for way, point in enumerate(points, 1):
        point.way, point.trips = way, 3 if way in (2, 3, 7) else 10000
    net.start()
    advance(0.5)
    return net.results(**{f"n{point.way:g}": [point.n] for point in points})


def errors_of_endless_code(advance):
    net = Net(advance)
    points = [h.Endless(soma(0.5)) for soma in net.somas]
    errors = []
    for way in range(1, 8):
        for point in points:
            point.way = way
        net.start()
        try:
            advance(0.5)
            errors.append("")
        except RuntimeError as error:
            errors.append(str(error))
    return {"errors": errors}
