"""Random programs: each step adds one value, made from earlier ones."""

import random

from pyxla.donation import donate
from pyxla.ir import Builder, Shape
from random_programs.scope import ALL_TYPES, COMMON_TYPES, Scope, T
from random_programs.steps import STEPS, combining, control, elementwise, grow, movement  # noqa: F401 (they fill STEPS)


def generate(seed, most_elements=None, steps=None):
    """The module for a seed. Its aliases say which arguments to donate."""
    rng = random.Random(seed)
    sizes, length = rng.choice([3, 12, 60, 60, 500, 4000, 20_000, 40_000, 200_000]), rng.randint(4, 20)
    types = rng.choice([[T.F32], COMMON_TYPES, COMMON_TYPES, ALL_TYPES])
    # A program that favours a few kinds of step combines them more deeply than one that has a little of each.
    weights = {function: weight * rng.choice([0.1, 0.1, 0.1, 1, 1, 6]) for function, weight in STEPS.items()}
    scope = Scope(Builder(f"random_{seed}"), rng, most_elements or sizes, types, weights)
    for _ in range(rng.randint(1, 2)):
        scope.parameter(Shape(rng.choice(types), scope.dimensions()))
    grow(scope, steps or length)
    results = [scope.values[-1], *rng.choices(scope.values, k=rng.choice([0, 0, 1, 2, 4]))]
    used = scope.build.finish(scope.build.pack(results)).users
    results += [each for each in scope.values if each not in used and scope.chance(0.7)]
    module = scope.build.module(scope.build.pack(results) if len(results) > 1 else results[0])
    return donate(module, [number for number in range(len(module.entry.parameters)) if scope.chance(0.4)])
