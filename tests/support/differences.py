"""Checks corerun.gradient against central differences of runs in NEURON."""

import numpy as np

# Relative. A long step meets the kinks of TABLEs, and a short one rounding, so the nearer result counts.
STEPS = (1e-5, 1e-7)


def assign(ref, value):
    """Gives NEURON's variables what one copy has of an entry of `vary`."""
    if isinstance(ref, list):
        for one in ref:
            assign(one, value)
    elif hasattr(ref, "sections"):
        for segment, number in zip(ref.segments(), np.broadcast_to(value, len(ref.segments()))):
            if ref.name in ("Ra", "L", "diam"):
                setattr(segment if ref.name == "diam" else segment.sec, ref.name, number)
            else:
                ref.ref(segment, "")[0] = number
    elif np.ndim(value):
        ref.from_python(value)
    else:
        ref[0] = value


def errors_of_gradient(tstop, vary, record, start=None, alike=(), **options):
    """For each entry, the relative error of the last copy's derivative along a random direction; None if it
    is zero. The loss
    weighs the squares of all samples at random. `start` runs NEURON up to where the copies go on from. The
    refs in `alike` change by one factor in all segments."""
    from neuron import h

    import corerun

    rng, every = np.random.default_rng(1), round(options.get("every", h.dt) / h.dt)
    vary = [(ref, np.array(values, float)) for ref, values in vary]

    vectors = [h.Vector().record(ref) for ref in record]

    def simulate(changed=None, value=None):
        if start:
            start()
        for k, (ref, values) in enumerate(vary):
            assign(ref, value if k == changed else values[-1])
        h.frecord_init() if start else h.finitialize(-65)
        while h.t < tstop - h.dt / 2:
            h.fadvance()
        return np.array(vectors)[:, ::every]

    usual = simulate()
    spread = usual.std(axis=1, keepdims=True) + 1e-6 * np.abs(usual).max(axis=1, keepdims=True) + 1e-30
    target, weights = usual + spread, rng.uniform(0, 1, usual.shape) / spread**2

    def loss(traces):
        return (weights * (traces - target) ** 2).sum(axis=(-2, -1)), 2 * weights * (traces - target)

    if start:
        start()
    values, gradients = corerun.gradient(
        tstop, vary, record, loss, start="current" if start else "init", **options
    )
    np.testing.assert_allclose(values[-1], loss(usual)[0], rtol=1e-4)
    errors = []
    for k, ((ref, given), gradient) in enumerate(zip(vary, gradients)):
        assert gradient.shape == given.shape
        last = given[-1]
        direction = np.where(last, last, np.abs(last).max())
        direction = direction * rng.uniform(0.5, 1.5, () if any(ref is one for one in alike) else last.shape)
        found = (gradient[-1] * direction).sum()
        expected = [
            (loss(simulate(k, last + step * direction))[0] - loss(simulate(k, last - step * direction))[0])
            / (2 * step)
            for step in STEPS
        ]
        error = min(float(abs(found / one - 1)) if one else np.inf for one in expected)
        errors.append(error if found or any(expected) else None)
    return errors
