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


@step(3)
def position(scope, build, rng):
    """Arithmetic on iotas, which a compiler may keep as indices."""
    x = scope.pick(1)
    shape = x.shape.with_type(rng.choice([T.S32, T.S32, T.S8, T.U8, T.U32, T.S64, T.U64]))
    first, second = (build.iota(shape, rng.randrange(shape.rank)) for _ in range(2))
    for _ in range(rng.randint(1, 3)):
        function = rng.choice(["add", "subtract", "multiply", "shift-right-logical", "divide", "remainder"])
        first = build.apply(function, first, rng.choice([second, rng.randint(-3, 9), rng.choice([32, 100, 2**30])]))
    mask = build.compare(first, rng.choice(["EQ", "NE", "LT", "LE", "GT", "GE"]), rng.choice([second, 0, 5]))
    other = scope.convert(first, x.shape.element_type)
    return scope.moved(build.select(mask, x, other), x, other)


@step(2)
def exact_quotient(scope, build, rng):
    x = scope.small(scope.convert(scope.pick(1), rng.choice([T.F32, T.F64])))
    rows = range(x.shape.rank - 1)
    row = scope.small(scope.like(x.shape.with_dimensions(x.shape.dimensions[:-1])))
    odd = build.broadcast(build.add(build.add(row, row), 1.0), x.shape.dimensions, rows)
    # A constant divisor is inverted, which rounds.
    return scope.moved(build.apply("round-nearest-even", build.divide(build.multiply(x, odd), odd)), x)


@step(1)
def constant(scope, build, rng):
    x = scope.pick()
    if x.shape.size <= 1000:
        return scope.bounded(build.constant(random_array(x.shape, np.random.default_rng(rng.getrandbits(32)))), SMALL)
