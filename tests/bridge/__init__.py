"""Small scripts that are run twice in one process, in NEURON and on the engine."""
