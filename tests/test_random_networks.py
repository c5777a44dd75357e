from random_networks import compare_seeds
from support import CPU


def test_random_networks_agree_with_neuron(device):
    differences, spikes = compare_seeds(range(24), device)
    assert differences == []
    assert spikes > 240


def test_random_networks_are_exact():
    differences, spikes = compare_seeds(range(24, 48), CPU, exact=True)
    assert differences == []
    assert spikes > 240
