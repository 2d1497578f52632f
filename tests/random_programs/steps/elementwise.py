"""Steps that compute on each element."""

import math

import numpy as np

from random_programs.running import SMALL, random_array
from random_programs.scope import COMMON_TYPES, T, exact_limit
from random_programs.steps import step


@step(16)
def binary(scope, build, rng):
    x = scope.pick()
    y, kind = scope.like(x.shape), x.shape.element_type
    if kind is T.PRED:
        return build.apply(rng.choice(["and", "or", "xor"]), x, y)
    functions = ["add", "add", "subtract", "multiply"] + ["maximum", "minimum"] * (not kind.is_complex)
    if kind.is_integer:
        functions += ["and", "or", "xor", "divide", "remainder"]
        functions += ["shift-left", "shift-right-logical", "shift-right-arithmetic"]
        return build.apply(rng.choice(functions), x, y)
    if 2 * (scope.bound(x) + 1) * (scope.bound(y) + 1) > min(exact_limit(kind), 2**24):
        x, y = scope.small(x), scope.small(y)
    function, bounds = rng.choice(functions), (scope.bound(x), scope.bound(y))
    return scope.bounded(build.apply(function, x, y), 2 * math.prod(bounds) if function == "multiply" else sum(bounds))


@step(5)
def unary(scope, build, rng):
    x = scope.pick()
    kind = x.shape.element_type
    if kind is T.PRED or kind.is_integer:
        return build.apply(rng.choice(["not"] + ["negate", "popcnt", "count-leading-zeros"] * kind.is_integer), x)
    if kind not in (T.F32, T.F64) or scope.chance(0.3):
        return scope.moved(build.apply(rng.choice(["negate"] + ["abs", "sign"] * kind.is_float), x), x)
    # At small whole numbers, none of these comes near a point where the rounding would go the other way.
    function = rng.choice(["tanh", "sine", "cosine", "erf", "logistic", "exponential"])
    value = build.apply(function, build.multiply(scope.small(x), 0.25))
    return scope.bounded(build.apply("floor", build.add(build.multiply(value, 7.0), 0.3)), 64)


@step(4)
def select(scope, build, rng):
    x = scope.pick()
    y, key = scope.like(x.shape), scope.like(x.shape.with_type(rng.choice(COMMON_TYPES)))
    condition = build.compare(key, rng.choice(["LT", "GE", "NE", "GT"]), rng.choice([1, scope.like(key.shape)]))
    return [condition] * scope.chance(0.2) + [scope.moved(build.select(condition, x, y), x, y)]


@step(3)
def convert(scope, build, rng):
    return scope.convert(scope.pick(), rng.choice(scope.types))


@step(1)
def constant(scope, build, rng):
    x = scope.pick()
    if x.shape.size <= 1000:
        return scope.bounded(build.constant(random_array(x.shape, np.random.default_rng(rng.getrandbits(32)))), SMALL)
