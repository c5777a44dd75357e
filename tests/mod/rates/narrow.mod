: Rates with features that are far narrower than the distance between two samples of a polynomial's piece,
: and one that touches zero under a root.
NEURON {
    SUFFIX narrow
    RANGE tau, offset
}
PARAMETER { slope = 7 (mV) offset = 0 }
ASSIGNED { v (mV) celsius (degC) tau (ms) }
STATE { peak window dip pole wedge power root }
INITIAL {
    peak = 0
    window = 0
    dip = 0
    pole = 0
    wedge = 0
    power = 0
    root = 0
}
BREAKPOINT { SOLVE states METHOD cnexp }
DERIVATIVE states {
    LOCAL gate, level
    gate = 1/(1 + exp(-(v + 45)/slope))
    tau = (0.5 + 3/(exp((v + 40)/15) + exp(-(v + 60)/22)))/2^((celsius - 6.3)/10)
    level = gate + exp(-((v + 50.137)/1e-4)^2)
    peak' = (level - peak)/tau
    level = gate
    if (fabs(v + 40.31) < 1e-5) { level = 2 }
    window' = (level - window)/(2*tau)
    level = gate
    if ((v + 30.07)^2 < 1e-10) { level = -1 }
    dip' = (level - dip)/(3*tau)
    level = gate + 1e-20/((v + 20.043)^2 + 1e-20)
    pole' = (level - pole)/(4*tau)
    level = 1 - fabs(v + 60.078)/0.004
    level = gate + level + fabs(level)
    wedge' = (level - wedge)/tau
    level = gate + (1 - ((v + 70.087)/400)^2)^1e13
    power' = (level - power)/tau
    level = sqrt(offset + (v + 80.3)*tanh((v + 80.3)/9)*gate)
    root' = (level - root)/tau
}
