NEURON { SUFFIX spread USEION k READ ik WRITE ki }
PARAMETER { D = 40 }
ASSIGNED { ik diam }
STATE { ki }
BREAKPOINT { SOLVE flow METHOD sparse }
KINETIC flow {
    COMPARTMENT diam * diam { ki }
    LONGITUDINAL_DIFFUSION D * diam * diam { ki }
    ~ ki << (-ik * diam)
}
