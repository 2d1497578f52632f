"""Every elementwise operation that has an exact result, on the extreme values of every type that kernels compute in."""

import numpy as np
import pytest
from built_programs import WIDTHS, built, check_compiled, needs_clang
from random_programs.running import run_on

from pyxla.ir import ElementType
from pyxla.machine import CORE_TYPES

T = ElementType
TYPES = sorted(CORE_TYPES, key=str)
SHIFTS = ["shift-left", "shift-right-logical", "shift-right-arithmetic"]


def extremes(kind):
    if kind is T.PRED:
        return np.array([False, True] * 3)
    if kind.is_integer:
        limits = np.iinfo(kind.dtype)
        extreme = [limits.min, limits.min + 1, limits.max, limits.max // 2 + 1]
        values = [*extreme, -1, -7, 0, 1, 3, kind.bits - 1, kind.bits]
        return np.array([each % 2**64 for each in values], np.uint64).astype(kind.dtype)
    edges = [2.0**7, 2.0**8, 2.0**16, 2.0**31, -(2.0**31), 2.0**32, 2.0**63, -(2.0**63), 2.0**64, 2.0**23 - 0.5]
    return np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, -2.5, -200.75, *edges], kind.dtype)


def all_pairs(kind):
    return [each.ravel() for each in np.meshgrid(extremes(kind), extremes(kind))]


def exact_operations(build, x, y):
    kind = x.shape.element_type
    bitwise = ["and", "or", "xor"]
    numeric = ["add", "subtract", "multiply", "divide", "remainder", "maximum", "minimum"]
    if kind is T.PRED:
        unary, binary = ["not"], bitwise
    elif kind.is_integer:
        unary, binary = ["negate", "abs", "sign", "not", "popcnt", "count-leading-zeros"], numeric + bitwise + SHIFTS
    else:
        rounding = ["floor", "ceil", "round-nearest-even", "round-nearest-afz"]
        unary, binary = ["negate", "abs", "sign", *rounding, "is-finite", "sqrt"], numeric
    results = {function: build.apply(function, x) for function in unary}
    results |= {function: build.apply(function, x, y) for function in binary}
    results |= {direction: build.compare(x, direction, y) for direction in ("EQ", "NE", "LT", "LE", "GT", "GE")}
    results |= {f"to {other}": build.convert(x, other) for other in TYPES if other is not kind}
    return results | {"select": build.select(results["LT"], x, y)}


def check_operations(kind, **options):
    arguments, names = all_pairs(kind), []

    def program(build, x, y):
        names.extend(results := exact_operations(build, x, y))
        return results.values()

    module = built(program, f"{kind}[{arguments[0].size}] " * 2)
    found, expected = run_on("cpu", module, arguments, **options), run_on("interpreter", module, arguments)
    for name, got, want in zip(names, found, expected, strict=True):
        np.testing.assert_array_equal(got, want, err_msg=name, strict=True)
        if want.dtype.kind == "f" and name not in ("maximum", "minimum"):
            np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]), err_msg=name)


@pytest.mark.parametrize("kind", TYPES, ids=str)
def test_operations_on_extreme_values(kind):
    """The widths between the widest and none are spelled alike for most types, so they take turns."""
    between = WIDTHS[1:-1] if kind.is_float else WIDTHS[1:-1][TYPES.index(kind) % 2 :][:1]
    for target in WIDTHS[0], *between, WIDTHS[-1]:
        check_operations(kind, target=target)


@needs_clang
@pytest.mark.parametrize("kind", [T.PRED, T.U8, T.S64, T.F32], ids=str)
def test_operations_under_clang(kind, monkeypatch):
    monkeypatch.setenv("CC", "clang")
    check_operations(kind)


@pytest.mark.parametrize("kind", [T.S8, T.S32, T.U32, T.S64, T.U64, T.F32, T.F64], ids=str)
def test_an_extreme_constant_is_spelled_exactly(kind):
    def program(build, x):
        functions = ["subtract", "maximum", "minimum"]
        if kind.is_integer:
            functions += ["divide", "remainder", *SHIFTS]
        constants = [build.constant(each) for each in extremes(kind)[:11]]
        return [build.apply(function, x, constant) for function in functions for constant in constants]

    check_compiled(built(program, f"{kind}[{extremes(kind).size}]"), [extremes(kind)])


@pytest.mark.parametrize("kind", [T.F32, T.F64], ids=str)
def test_a_constant_keeps_its_digits_whatever_numpy_is_told_to_print(kind):
    third = kind.dtype.type(1) / 3
    module = built(lambda build, x: build.add(x, build.constant(third)), f"{kind}[]")
    with np.printoptions(legacy="1.13"):
        assert run_on("cpu", module, [np.zeros((), kind.dtype)]) == [third]


@pytest.mark.parametrize("target", ["native", "none"])
@pytest.mark.parametrize("kind", [T.F32, T.F64], ids=str)
def test_a_table_of_nans_keeps_its_bits(kind, target):
    infinities = np.array([np.inf, -np.inf, np.inf], kind.dtype).view(f"u{kind.byte_width}")
    quiet_bit = 1 << (np.finfo(kind.dtype).nmant - 1)
    nans = (infinities + np.array([1, 77, quiet_bit + 5], infinities.dtype)).view(kind.dtype)
    module = built(lambda build, x, mask: build.select(mask, x, build.constant(nans)), f"{kind}[3] pred[3]")
    (found,) = run_on("cpu", module, [np.ones(3, kind.dtype), np.zeros(3, bool)], target=target)
    assert found.tobytes() == nans.tobytes()


@pytest.mark.parametrize("target", ["native", "portable", "none"])
@pytest.mark.parametrize("kind", [T.F32, T.F64], ids=str)
def test_negative_zero_is_less_than_zero(kind, target):
    def program(build, x, y):
        pairs = [(x, y), (x, 0.0), (0.0, x), (x, -0.0), (-0.0, x)]
        return [build.apply(function, *pair) for function in ("maximum", "minimum") for pair in pairs]

    x, y = np.array([[0.0, -0.0, 0.0, -0.0] * 5, [0.0, 0.0, -0.0, -0.0] * 5], kind.dtype)
    found = run_on("cpu", built(program, f"{kind}[20] " * 2), [x, y], target=target)
    negative = ["".join(str(int(sign)) for sign in np.signbit(each[-4:])) for each in found]
    assert negative == ["0001", "0000", "0000", "0101", "0101", "0111", "0101", "0101", "1111", "1111"]


@pytest.mark.parametrize("target", ["native", "portable"])
@pytest.mark.parametrize("kind", [T.F32, T.F64], ids=str)
def test_a_maximum_is_one_of_its_operands_to_the_last_bit(kind, target):
    limits = np.finfo(kind.dtype)
    sizes = [limits.max, limits.tiny, 1 + limits.eps, 1 - limits.epsneg, 1, np.inf, np.nan]
    x, y = np.meshgrid(*[np.array([*sizes, *np.negative(sizes)], kind.dtype)] * 2)
    module = built(lambda build, x, y: build.maximum(x, y), f"{kind}[14,14] " * 2)
    np.testing.assert_array_equal(run_on("cpu", module, [x, y], target=target)[0], np.maximum(x, y), strict=True)


@pytest.mark.parametrize("kind", [T.S32, T.U32], ids=str)
def test_quotients_at_and_beside_multiples_of_the_divisor(kind):
    rng = np.random.default_rng(0)
    y = (2 ** rng.uniform(0, 32, 30_001)).astype(np.int64) * rng.choice([-1, 1], 30_001)
    x = rng.integers(-(2**31), 2**32, y.size) // y * y + rng.integers(-1, 2, y.size)
    module = built(lambda build, x, y: [build.divide(x, y), build.remainder(x, y)], f"{kind}[{y.size}] " * 2)
    check_compiled(module, [x.astype(kind.dtype), y.astype(kind.dtype)])


def test_equal_expressions_of_different_types_stay_apart():
    def program(build, wide, narrow):
        positive = build.compare(wide, "GT", 0)
        wrapped = build.add(build.convert(positive, T.S8), narrow)
        return build.add(build.convert(wrapped, T.S32), build.add(build.convert(positive, T.S32), wide))

    assert run_on("cpu", built(program, "s32[] s8[]"), [np.array(1000, np.int32), np.array(127, np.int8)]) == [873]


def test_subnormal_numbers_are_flushed_only_inside_the_program():
    tiny = np.full(20, 1e-30, np.float32)
    (product,) = run_on("cpu", built(lambda build, x: build.multiply(x, 1e-10), "f32[20]"), [tiny])
    assert not product.any()
    assert (tiny * np.float32(1e-10)).all()


@pytest.mark.parametrize("dimensions", [(10,), (45,), (7, 13), (3, 1003), (50_003,)], ids=str)
@pytest.mark.parametrize("is_in_place", [False, True])
def test_a_long_body_reaches_each_element_of_an_odd_length_once(dimensions, is_in_place):
    def program(build, x, key):
        value = build.apply("add", build.iota(x.shape, len(dimensions) - 1), key)
        value = build.apply("add", value, x) if is_in_place else value
        for number in range(20):
            value = build.apply("xor", build.apply("multiply", value, 2 * number + 3), key)
        return value

    x = np.random.default_rng(0).integers(0, 2**32, dimensions, np.uint32)
    module = built(program, f"u32[{','.join(map(str, dimensions))}] u32[]", donated=[0] * is_in_place)
    for threads in 1, 3:
        check_compiled(module, [x, np.array(77, np.uint32)], threads=threads)
