"""The rules on numbers: one value is one number, and a rewrite costs at most a few units in the last place."""

import ml_dtypes
import numpy as np
import pytest
from built_programs import WIDTHS, built, check_compiled, needs_clang, optimize, repeat, together
from random_programs.running import run_on

from pyxla.ir import ElementType, Shape, ops

ROWS = (64, 100)


def spread(build, row_values):
    return build.broadcast(row_values, ROWS, [0])


def first_column(build, z):
    return spread(build, build.reshape(build.slice_along(z, 1, 0, 1), ROWS[:1]))


def masked_maximum(build, z):
    return spread(build, build.reduce(build.select(build.compare(z, "EQ", z), z, -np.inf), -np.inf, [1], "maximum"))


VALUES = {
    "product": lambda build, x, y: build.multiply(x, y),
    "negated": lambda build, x, y: build.negate(build.multiply(x, y)),
    "sum of products": lambda build, x, y: build.add(build.multiply(x, y), build.multiply(y, y)),
    "times a row's own": lambda build, x, y: build.add(build.multiply(first_column(build, x), 1.1), y),
}


@pytest.mark.parametrize("compiler", ["cc", pytest.param("clang", marks=needs_clang)])
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_every_reader_of_a_value_sees_the_same_number(dtype, compiler, monkeypatch):
    def case(value, reader):
        def function(build, x, y):
            z = value(build, x, y)
            return build.subtract(reader(build, z), z)

        return function, f"{dtype}[64,100] " * 2

    monkeypatch.setenv("CC", compiler)
    module = together(case(value, reader) for value in VALUES.values() for reader in (masked_maximum, first_column))
    rng = np.random.default_rng(0)
    results = run_on("cpu", module, [rng.normal(size=ROWS).astype(f"f{int(dtype[1:]) // 8}") for _ in range(16)])
    for below_maximum, below_first in zip(results[::2], results[1::2], strict=True):
        assert not below_maximum.min(axis=1).any() and not below_first[:, 0].any()


def test_an_invariant_is_the_same_in_front_of_a_loop_and_inside_it():
    def step(build, i, least, x, y):
        z = build.add(build.multiply(x, y), build.multiply(y, y))
        gaps = build.subtract(masked_maximum(build, z), z)
        return [build.minimum(least, gaps), x, y]

    module = built(lambda build, x, y: repeat(build, 30, step, build.full_like(x, 9), x, y)[0], "f32[64,100] " * 2)
    (least,) = run_on("cpu", module, list(np.random.default_rng(0).normal(size=(2, *ROWS)).astype(np.float32)))
    assert not least.min(axis=1).any()


def floats(dtype, edges):
    """Both signs of every binade, the special values, and the neighbours of the edges. None is subnormal."""
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    with np.errstate(all="ignore"):
        anywhere = np.ldexp(rng.uniform(1, 2, 3000), rng.integers(limits.minexp, limits.maxexp, 3000)).astype(dtype)
        bits = np.array([1, limits.max, limits.tiny, *edges]).astype(dtype).view(f"i{limits.bits // 8}")
        x = np.concatenate([anywhere, (bits[:, None] + np.arange(-40, 41)).astype(bits.dtype).view(dtype).ravel()])
    x = np.concatenate([x[abs(x) >= limits.tiny], np.array([0, np.inf, np.nan], dtype)])
    return np.concatenate([x, -x])


def assert_close(found, expected, limits):
    """A result at the edge of the subnormals may be flushed."""
    with np.errstate(invalid="ignore", over="ignore"):
        is_near = abs(found - expected) <= 8 * limits.eps * abs(expected) + 1.001 * limits.tiny
    is_edge = np.isinf(expected) & (np.sign(expected) * found >= limits.max * (1 - 8 * limits.eps))
    is_same = np.where(np.isnan(expected), np.isnan(found), np.where(np.isinf(expected), is_edge, is_near))
    assert is_same.all(), (found[~is_same][:3], expected[~is_same][:3])
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


RULES = {
    **{f"x ** {n / 2}": (lambda build, x, n=n: build.power(x, n / 2), n / 2) for n in range(-8, 9) if n},
    **{f"x / {c}": (lambda build, x, c=c: build.divide(x, c), None) for c in (3, 0.1, 0.7, 1 / 255, -49, 1e-30, 0.25)},
    "sqrt(x) ** 0.25": (lambda build, x: build.power(build.sqrt(x), 0.25), None),
    "1 / (1 + exp(x))": (lambda build, x: build.divide(1, build.add(1, build.exp(x))), None),
    "x * 1 - 0": (lambda build, x: build.subtract(build.multiply(x, 1), 0), None),
    "x + 0": (lambda build, x: build.add(x, 0), None),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_algebraic_rule_holds_at_the_ends_of_the_range(dtype):
    limits, inputs = np.finfo(dtype), []
    for name, (_, exponent) in RULES.items():
        with np.errstate(all="ignore"):
            ends = np.array([limits.max, limits.tiny], np.longdouble)
            factor = abs(float(name[4:])) if name.startswith("x / ") else 1
            inputs.append(floats(dtype, ends ** (1 / np.longdouble(exponent)) if exponent else ends * dtype(factor)))
    shapes = [f"f{limits.bits}[{len(each)}]" for each in inputs]
    module = together((rule, shape) for (rule, _), shape in zip(RULES.values(), shapes, strict=True))
    wrong = []
    for name, *pair in zip(RULES, run_on("cpu", module, inputs), run_on("interpreter", module, inputs), strict=True):
        try:
            assert_close(*pair, limits)
        except AssertionError as error:
            wrong.append(f"{name}: {str(error).splitlines()[0]}")
    assert not wrong, "\n".join(wrong)


def test_a_quotient_at_a_tie_falls_on_the_same_step():
    def stepped(divisor):
        def function(build, x):
            quotient = build.divide(x, divisor)
            (carried,) = repeat(build, 30, lambda inner, i, y: [inner.apply("floor", y)], quotient)
            nearest = build.apply("floor", build.add(build.divide(build.add(x, divisor / 2), divisor), 0.5))
            return [carried, nearest, build.convert(build.divide(build.negate(x), divisor), ElementType.S32)]

        return function, "f32[500]"

    divisors = [41, 47, 55, 0.1, 6 / 255]
    check_compiled(together(map(stepped, divisors)), [np.arange(500, dtype="f") * np.float32(c) for c in divisors])


@pytest.mark.parametrize("target", WIDTHS)
@pytest.mark.parametrize("types", ["bf16 bf16 f32", "bf16 bf16 bf16", "f32 bf16 f32", "u8 s8 s32"])
def test_a_contraction_keeps_its_narrow_operands_until_it_is_scheduled(types, target):
    lhs, rhs, result = types.split()

    def dot(sizes, contracting):
        op, shape = ops.Dot(*contracting), Shape.parse(f"{result}[]")
        return lambda build, x, y: build.emit(op, x, y, shape=shape), f"{lhs}[{sizes[0]}] {rhs}[{sizes[1]}]"

    cases = [dot(("133,70", "70,150"), ((1,), (0,))), dot(("7,2503", "2503,200"), ((1,), (0,)))]
    cases += [dot(("200,140", "200,100"), ((0,), (0,))), dot(("5000", "3,5000"), ((0,), (1,)))]
    module = together([*cases, dot(("3,2", "2,3"), ((1,), (0,)))])
    check_compiled(module, target=target)
    dots = [x for each in optimize(module).computations for x in each.instructions if x.opcode == "dot"]
    assert {tuple(str(each.shape.element_type) for each in x.operands) for x in dots} > {(lhs, rhs)}


def test_narrow_weights_that_a_loop_rearranges_keep_their_values():
    weights = np.random.default_rng(0).integers(-1, 2, (96, 96)).astype(ml_dtypes.bfloat16)

    def step(build, i, x, w):
        y = build.dot(build.dot(x, w, ([1], [1])), build.constant(weights), ([1], [0]))
        return [build.clamp(-2, y, 2), w]

    check_compiled(built(lambda build, x, w: repeat(build, 30, step, x, w)[0], "bf16[4,96] bf16[96,96]"))
