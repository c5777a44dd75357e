"""Running one model in plain NEURON and on our engine, and comparing what comes out."""

import math
from pathlib import Path

from .child import run_model
from .process import call, locate

_references = {}


def simulate(model, device=None, parameters=None, mods=None, layer=None, **settings):
    """`model` is a top-level function build(h, pc, **parameters), or a folder with such a `build` in model.py
    and its MOD files. It returns a dict:

        tstop, or stops   one psolve each
        keep              whatever must stay alive
        record            optional: name -> Vector
        final             optional: a function that returns name -> values, called at the end
        between           optional: a function of k, called after stop k unless it is the last
        initialised       optional: a function, called after finitialize(v_init, by default -65)

    With `layer`, "psolve" or "continuerun", that call is made under corerun.enable().
    The result has spikes (sorted [gid, time] pairs), record (with `final`) and t."""
    if isinstance(model, Path):
        model, mods = (model / "model.py", "build"), mods or model
    args = (*locate(model), parameters or {}, layer)
    return call(run_model, *args, device=device, expect_engine=not layer, mods=mods or (), **settings)


def difference(want, got, exact=False):
    """The first difference in words, or None. Spikes must fall in the same step, and recordings agree to 1e-6
    of their range; if `exact`, all must agree to the last bit."""
    for (gid, t), (got_gid, got_t) in zip(want["spikes"], got["spikes"]):
        if gid != got_gid or not abs(t - got_t) <= (0 if exact else 1e-7):
            return f"gid {got_gid:g} spikes at {got_t!r}, the reference's gid {gid:g} at {t!r}"
    if len(got["spikes"]) != len(want["spikes"]):
        return f"{len(got['spikes'])} spikes, the reference has {len(want['spikes'])}"
    for name, values in want.get("record", {}).items():
        if len(got["record"][name]) != len(values):
            return f"{name}: {len(got['record'][name])} samples, the reference has {len(values)}"
        if not values:
            continue
        allowed = 0 if exact else 1e-6 * (max(values) - min(values)) + 1e-12 * max(map(abs, values))
        for k, (a, b) in enumerate(zip(values, got["record"][name])):
            if not math.isfinite(b) or not abs(a - b) <= allowed:
                return f"{name}[{k}] is {b!r}, the reference has {a!r}"
    if "t" in want and "t" in got and want["t"] != got["t"]:
        return f"t ends at {got['t']!r}, in the reference at {want['t']!r}"
    return None


def assert_same(want, got, exact=False):
    assert want["spikes"] or any(want.get("record", {}).values()), "the reference holds nothing to compare"
    if why := difference(want, got, exact):
        raise AssertionError(why)


def compare(model, device, parameters=None, mods=None, flags=(), exact=False, layer=None):
    """Asserts that our engine gives NEURON's result, which it returns. `exact` adds --exact."""
    key = repr((model, parameters, mods, layer))
    if key not in _references:
        _references[key] = simulate(model, None, parameters, mods, layer)
    got = simulate(model, device, parameters, mods, layer, flags=[*flags, *["--exact"] * exact])
    assert_same(_references[key], got, exact)
    return _references[key]
