from random_networks import compare_seeds
from support import CPU, EMULATED, FAST_COMPILER


def test_random_networks_agree_with_neuron(device):
    seeds = range(8 if device == EMULATED else 24)
    differences, spikes = compare_seeds(seeds, device)
    assert differences == []
    assert spikes > 10 * len(seeds)


def test_random_networks_are_exact(monkeypatch):
    monkeypatch.setenv("CORERUN_CC", FAST_COMPILER)
    differences, spikes = compare_seeds(range(24, 36), CPU, exact=True)
    assert differences == []
    assert spikes > 120
