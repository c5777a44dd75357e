: Sodium current as an eight-state scheme: three closed states and an open one, each with an inactivated twin.
NEURON {
    SUFFIX cx_na8
    USEION na READ ena WRITE ina
    RANGE gbar, g
}
PARAMETER {
    gbar = 0 (S/cm2)
    on = 0.012 (/ms) off = 0.4 (/ms) : inactivation of the first closed state, and recovery
    bias = 4.5 : each step of activation speeds the one and slows the other by this factor
}
ASSIGNED { v (mV) celsius (degC) ena (mV) ina (mA/cm2) g (S/cm2) up (/ms) down (/ms) }
STATE { c1 c2 c3 o i1 i2 i3 i4 }
BREAKPOINT {
    SOLVE scheme METHOD sparse
    g = gbar*o
    ina = g*(v - ena)
}
INITIAL { SOLVE scheme STEADYSTATE sparse }
KINETIC scheme {
    rates()
    ~ c1 <-> c2 (3*up, down)
    ~ c2 <-> c3 (2*up, 2*down)
    ~ c3 <-> o (up, 3*down)
    ~ i1 <-> i2 (3*up*bias, down/bias)
    ~ i2 <-> i3 (2*up*bias, 2*down/bias)
    ~ i3 <-> i4 (up*bias, 3*down/bias)
    ~ c1 <-> i1 (on, off)
    ~ c2 <-> i2 (on*bias, off/bias)
    ~ c3 <-> i3 (on*bias^2, off/bias^2)
    ~ o <-> i4 (on*bias^3, off/bias^3)
    CONSERVE c1 + c2 + c3 + o + i1 + i2 + i3 + i4 = 1
}
PROCEDURE rates() {
    LOCAL q
    q = 2.3^((celsius - 34)/10)
    up = q*4*exp((v + 34)/14)
    down = q*4*exp(-(v + 34)/14)
}
