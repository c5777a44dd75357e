: derivimplicit for a concentration, which depends on the segment's shape.
NEURON {
    SUFFIX pool
    USEION ca READ ica WRITE cai
    RANGE tau, rest
}
PARAMETER { tau = 4 rest = 1e-4 }
ASSIGNED { ica diam }
STATE { cai }
INITIAL { cai = rest }
BREAKPOINT { SOLVE fill METHOD derivimplicit }
DERIVATIVE fill { cai' = -0.2 * ica / diam + (rest - cai) / tau - 2e-3 * cai / (cai + 0.01) }
