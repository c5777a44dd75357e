: An event moves the voltage of its node, but not of the section's ends.
NEURON { POINT_PROCESS jolt }
ASSIGNED { v }
NET_RECEIVE(w) { v = v + w }
