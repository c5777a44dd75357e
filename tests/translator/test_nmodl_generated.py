"""Mechanisms made at random from a seed, against NEURON. Their equations come in many equivalent shapes,
since the last bit depends on how nocmodl takes each apart."""

import random

import pytest

from nmodl_rig import EXACT, Rig
from support import CPU, assert_same, simulate

SEEDS = range(1, 4)
GATES = 8

# Each keeps positive arguments of moderate size positive and of moderate size.
COMBINATIONS = [
    "{} + {}",
    "({}) * ({})",
    "({}) / (0.5 + {})",
    "exp(-({}) / (1 + {}))",
    "sqrt({} + {})",
    "log(2 + {}) ^ tanh({})",
    "(0.1 + fabs({} - ({})))",
    "(({} > {}) + 0.25)",
    "helper({}, {})",
    "(1 + ({}) ^ 2 / (1 + ({}) ^ 2))",
]
EQUATIONS = [
    "(a / (a + b) - {x}) * (a + b)",
    "a * (1 - {x}) - b * {x}",
    "-{x} / b + a / (1 + a)",
    "a - (a + b) * {x}",
    "(-{x} + 1 / (1 + a)) / b",
    "-({x} * b - {other}) / (1 + a)",
    "1 / b - {x} / b - {x} * a * 0.3",
    "-b * ({x} - 0.2) - -a / 10",
]


def expression(rng, depth, names):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([*names, f"{rng.uniform(0.2, 2):.4g}", str(rng.randint(1, 3))])
    return rng.choice(COMBINATIONS).format(*(expression(rng, depth - 1, names) for _ in range(2)))


def generate(seed):
    rng = random.Random(seed)
    states = [f"x{k}_" for k in range(GATES)]
    names = ["drive", "p", "shared", "celsius / 10"]
    lines = []
    for x in states:
        other = rng.choice([state for state in states if state != x])
        lines += [
            f"a = {expression(rng, 3, names)}",
            f"if ({expression(rng, 1, names)} < 1 + drive) {{ b = 0.3 + {expression(rng, 2, names)} }}",
            f"else {{ b = 1 + {expression(rng, 2, names)} }}",
            f"{x}' = {rng.choice(EQUATIONS).format(x=x, other=other)}",
        ]
    body = "\n    ".join(lines)
    return f"""
NEURON {{ SUFFIX made{seed} NONSPECIFIC_CURRENT i RANGE gbar, p GLOBAL a, shared }}
PARAMETER {{ gbar = 1e-4 p = {rng.uniform(0.5, 1.5)} shared = {rng.uniform(0.5, 1.5)} }}
ASSIGNED {{ v i celsius drive a b }}
STATE {{ {" ".join(states)} }}
INITIAL {{ {" ".join(f"{x} = {rng.random():.3f}" for x in states)} }}
BREAKPOINT {{
    SOLVE states METHOD {"euler" if seed % 3 == 0 else "cnexp"}
    i = gbar * ({expression(rng, 3, [f"fabs({x})" for x in states])}) * (v + {rng.randint(40, 90)})
}}
DERIVATIVE states {{
    drive = 2 / (1 + exp(-(v + 55) / 8))
    {body}
}}
FUNCTION helper(p, q) {{
    helper = p
    if (q > p) {{ helper = (p + q) / 2 }}
}}
"""


def as_saved_on_windows(text):
    return f"COMMENT\n5 µm at 37 °C\nENDCOMMENT{text}".strip().replace("    ", "\t").replace("\n", "\r\n")


MODS = {
    f"made{seed}.mod": generate(seed) if seed > 1 else as_saved_on_windows(generate(seed)) for seed in SEEDS
}


def generated(h, pc, seeds):
    rig = Rig(h, pc)
    for seed in seeds:
        soma, _ = rig.density(f"made{seed}")
        if seed % 2:
            setattr(soma(0.5), f"p_made{seed}", 0.77)
    return rig.model()


def run(device=None, **settings):
    return simulate(generated, device, {"seeds": list(SEEDS)}, mods=MODS, **settings)


@pytest.fixture(scope="module")
def reference():
    return run()


def test_generated_mechanisms_agree(reference, device):
    assert_same(reference, run(device))


def test_generated_mechanisms_are_exact(reference):
    assert_same(reference, run(CPU, **EXACT), exact=True)
