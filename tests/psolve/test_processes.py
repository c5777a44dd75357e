"""Forks, limits on memory, and calls from callbacks."""

import multiprocessing
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from standalone.helpers import write_example
from support import COMMAND, CPU, EMULATED, call, corerun, environment, read_spikes
from support.cells import current_step


def cells(count=1):
    from neuron import h

    h.load_file("stdrun.hoc")
    somas = [h.Section().insert("hh") for _ in range(count)]
    for soma in somas:
        soma.L = soma.diam = 20
    return h, somas, [current_step(h, soma(0.5), 0, 0.3) for soma in somas]


def run_to(h, tstop):
    h.finitialize(-65)
    h.continuerun(tstop)


def run_in_parent_and_child():
    import corerun

    h, somas, clamps = cells(8)
    middle = somas[-1](0.5)

    def trial():
        run_to(h, 5)
        assert corerun.last_run()["steps"] == 200
        copies = corerun.sweep(5, [(clamps[-1]._ref_amp, [0.1, 0.2, 0.3])], [middle._ref_v])
        return [middle.v, copies[-1].traces[0, -1]]

    def threads():
        return len(list(Path("/proc/self/task").iterdir()))

    run_to(h, 5)
    want = middle.v
    corerun.enable(strict=True)
    parent, context = trial(), multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put([*trial(), threads()]), daemon=True)
    child.start()
    return want, parent, results.get(timeout=120)


@pytest.mark.parametrize("device", [CPU, EMULATED], ids=["cpu", "emulated"])  # CUDA does not survive a fork
def test_a_forked_child_runs_and_sweeps_with_its_threads(device):
    flags = ["--threads", "3", "--tile-nodes", "3"]
    want, parent, child = call(run_in_parent_and_child, device=device, flags=flags, expect_engine=False)
    assert child[:2] == parent and child[2] >= 3
    np.testing.assert_allclose(parent, want, rtol=0, atol=1e-9)


def test_a_run_goes_on_with_the_threads_that_fit_into_memory(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 30, 1 << 30))  # which each thread gets too
        resource.setrlimit(resource.RLIMIT_AS, (5 << 29, 5 << 29))

    words = ["-d", write_example(tmp_path), "-e", "20", "--tile-nodes", "1", "--threads", "16", "-o"]
    corerun(*words, tmp_path / "free")
    command = [COMMAND, *words, tmp_path / "capped"]
    done = subprocess.run(command, env=environment(), preexec_fn=limit, capture_output=True, text=True)
    assert done.returncode == 0 and "of the 16 threads could be started" in done.stderr
    assert read_spikes(tmp_path / "capped" / "out.h5") == read_spikes(tmp_path / "free" / "out.h5") != []


def call_from_callbacks(gpu, folder):
    import corerun

    h, (soma,), (clamp,) = cells()
    trace, pc = h.Vector().record(soma(0.5)._ref_v), h.ParallelContext()
    pc.set_maxstep(10)
    actions = {
        "enable": lambda: corerun.enable(gpu=gpu),
        "disable": corerun.disable,
        "last_run": corerun.last_run,
        "sweep": lambda: corerun.sweep(1, [(clamp._ref_amp, [0.1, 0.2])], gpu=gpu),
        "write_dataset": lambda: corerun.write_dataset(folder),
        "continuerun": lambda: h.continuerun(2),
        "psolve": lambda: pc.psolve(2),
    }

    def run(action):
        raised = []

        def callback():
            try:
                action()
            except corerun.Error as error:
                raised.append(str(error))

        h.finitialize(-65)
        h.cvode.event(1, callback)
        h.continuerun(5)
        return list(trace), "".join(raised)

    plain, _ = run(lambda: None)
    want = {
        name: run(action)[0] if name in ("continuerun", "psolve") else plain
        for name, action in actions.items()
    }
    assert run(actions["enable"]) == (plain, "enable() cannot be called during a run")
    corerun.enable(gpu=gpu)
    raised = {}
    for name, action in actions.items():
        got, raised[name] = run(action)
        np.testing.assert_allclose(got, want[name], rtol=0, atol=1e-9, err_msg=name)
        assert corerun.last_run()["steps"] > 100, name
    with pytest.raises(RuntimeError):
        run(lambda: 1 / 0)
    h.finitialize(-65)
    h.cvode.event(1, actions["psolve"])
    with pytest.raises(RuntimeError):
        pc.psolve(5)
    corerun.disable()  # so that run has been seen to end
    return {name: message for name, message in raised.items() if message}


def test_calls_from_a_callback_work_or_raise(device, tmp_path):
    raised = call(call_from_callbacks, device.gpu, str(tmp_path), device=device, expect_engine=False)
    assert raised == {name: f"{name}() cannot be called during a run" for name in ("enable", "disable")}


def record_until_memory_ends():
    import corerun

    h, (soma,), _clamps = cells()
    traces = [h.Vector().record(soma(0.5)._ref_v) for _ in range(500)]
    corerun.enable(strict=True)
    run_to(h, 1)
    limits = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20), limits[1]))
    with pytest.raises(RuntimeError, match="memory for the recording Vectors"):
        h.continuerun(3000)
    resource.setrlimit(resource.RLIMIT_AS, limits)
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    lengths = {len(trace) for trace in traces}
    h.continuerun(2)
    return list(lengths), len(traces[0])


def test_a_vector_that_cannot_grow_leaves_neuron_as_it_was():
    assert call(record_until_memory_ends, device=CPU, expect_engine=False) == [[41], 81]
