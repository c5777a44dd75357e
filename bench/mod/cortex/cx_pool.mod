: Calcium in a shell under the membrane, of which a fraction stays free.
NEURON {
    SUFFIX cx_pool
    USEION ca READ ica WRITE cai
    RANGE free, tau
}
UNITS { FARADAY = (faraday) (coulomb) }
PARAMETER { free = 0.01 tau = 80 (ms) depth = 0.1 (um) rest = 1e-4 (mM) }
ASSIGNED { ica (mA/cm2) }
STATE { cai (mM) }
INITIAL { cai = rest }
BREAKPOINT { SOLVE balance METHOD cnexp }
DERIVATIVE balance { cai' = -10000*free*ica/(2*FARADAY*depth) - (cai - rest)/tau }
