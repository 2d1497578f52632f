"""The verifier refuses what does not fit together, with the line; what XLA allows beyond the rules runs right."""

import re

import ml_dtypes
import numpy as np
import pytest

import pyxla
from pyxla.ir import Builder, Computation, Module, Shape, ops, verify
from pyxla.ir.irregular import regularize
from pyxla.ir.limits import MAX_CALL_DEPTH

CALLEES = """
    plus { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
    same { ROOT p = f32[2,3] parameter(0) }"""
OPERANDS = """
    x = f32[2,3] parameter(0)  v = f32[3] parameter(1)  i = s32[] parameter(2)  zero = f32[] parameter(3)
    n = s32[2,3] parameter(4)  wide = f64[2,3] parameter(5)  pair = (f32[2,3], s32[]) parameter(6)"""


def parse(body):
    return pyxla.parse(f"HloModule m {CALLEES}\nENTRY main {{ {body} }}")


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        ("f32[2,3] add(x)", "add takes 2 operand(s), not 1"),
        ("f32[2,3] add(x, v)", "must have the same dimensions"),
        ("f32[2,3] add(x, zero)", "must have the same dimensions"),
        ("f32[2,3] add(x, n)", "must have the same element type"),
        ("f64[2,3] add(x, wide)", "must have the same element type"),
        ("f32[3,2] negate(x)", "declared as f32[3,2], but negate gives f32[2,3]"),
        ("s32[2,3] negate(x)", "declared as s32[2,3]"),
        ("f32[2,3] negate(pair)", "expected an array"),
        ("s32[2,3] sine(n)", "sine needs floating-point"),
        ("pred[2,3] compare(x, x), direction=UP", "direction=UP"),
        ("f32[2,3] select(x, x, x)", "must hold pred"),
        ("f32[7] reshape(x)", "same number of elements"),
        ("f32[3,2] transpose(x), dimensions={0,0}", "must name each dimension"),
        ("f32[2,3] broadcast(v), dimensions={0}", "dimensions={0} of f32[2,3]"),
        ("f32[2] slice(v), slice={[2:4]}", "[2:4:1] is outside"),
        ("f32[2] slice(v), slice={[0:2:0]}", "[0:2:0] is outside"),
        ("f32[2,6] concatenate(x, v), dimensions={1}", "may differ only in dimension 1"),
        ("f32[0] pad(v, zero), padding=-4_0", "negative dimension"),
        ("f32[4] dynamic-slice(v, i), dynamic_slice_sizes={4}", "exceeds the dimensions"),
        ("f32[1] dynamic-slice(v, zero), dynamic_slice_sizes={1}", "must be an integer scalar"),
        ("f32[1,1] dynamic-slice(x, v), dynamic_slice_sizes={1,1}", "has 1 entries"),
        ("f32[2,2] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}", "must equal dimensions {0}"),
        ("f32[2] reduce(x, zero), dimensions={2}, to_apply=plus", "must name different dimensions"),
        ("s32[2] reduce(n, i), dimensions={1}, to_apply=plus", "parameter 0 of %plus"),
        ("f32[2,3] sort(x), dimensions={0}, to_apply=plus", "the result of %plus"),
        ("s32[] get-tuple-element(pair), index=2", "index=2 is outside"),
        ("(bf16[2,3]) tuple(x)", "declared as (bf16[2,3])"),
        ("f32[2,3] call(x, x), to_apply=same", "%same has 1 parameters, but is given 2"),
        ("f32[2,3] while(x), condition=same, body=same", "the result of %same"),
        ("f32[2,3] conditional(zero, x), branch_computations={same}", "the branch index"),
        ("f32[7] bitcast(pair)", "expected an array"),
        ("(f32[2,3]) bitcast(x)", "expected an array"),
        ("f32[] parameter(8)", "numbered from 0, without a gap"),
        ("f32[] parameter(6)", "numbered from 0, without a gap or a repeat"),
    ],
)
def test_the_error_names_the_line_the_instruction_and_the_fault(instruction, message):
    with pytest.raises(pyxla.VerifyError, match=rf"^line 7: in %main, %y: .*{re.escape(message)}"):
        parse(f"{OPERANDS}\n y = {instruction}")


def test_an_error_about_a_huge_tuple_is_short():
    with pytest.raises(pyxla.VerifyError) as caught:
        parse(f"x = f32[] parameter(0)  y = f32[] tuple({', '.join('x' * 5000)})")
    assert len(str(caught.value)) < 1000


def test_an_operand_must_come_before_its_user():
    build = Builder()
    x = build.parameter(Shape.parse("f32[]"), "x")
    y = build.negate(x)
    with pytest.raises(pyxla.VerifyError, match="%x is used before it is defined"):
        verify(Module("m", Computation("main", (y, x), y)))


def nested_loops(depth):
    lines = ["c0 { p = s32[] parameter(0)  one = s32[] constant(1)  ROOT r = s32[] add(p, one) }"]
    lines.append("t { p = s32[] parameter(0)  one = s32[] constant(1)  ROOT r = compare(p, one), direction=LT }")
    lines += [
        f"c{n} {{ p = s32[] parameter(0)  ROOT r = s32[] while(p), condition=t, body=c{n - 1} }}"
        for n in range(1, depth)
    ]
    return "\n".join(["HloModule deep", *lines])


def test_nesting_works_up_to_its_limit(backend):
    assert pyxla.compile(pyxla.parse(nested_loops(MAX_CALL_DEPTH)), backend=backend)(np.int32(0)) == 1
    with pytest.raises(pyxla.VerifyError, match=f"may nest at most {MAX_CALL_DEPTH} deep"):
        pyxla.parse(nested_loops(MAX_CALL_DEPTH + 1))


def test_mixed_precision_computes_in_the_wider_type(backend):
    run = pyxla.compile(
        parse("""
            narrow = bf16[3] parameter(0)  wide = f32[3] parameter(1)  zero = f32[] constant(0)
            sum = f32[3] add(narrow, wide)
            square = f32[3] multiply(narrow, narrow)
            rounded = bf16[3] copy(sum)
            total = f32[] reduce(narrow, zero), dimensions={0}, to_apply=plus
            ROOT all = tuple(sum, square, rounded, total)"""),
        backend=backend,
    )
    narrow, wide = np.array([256, 1.0078125, 1], ml_dtypes.bfloat16), np.float32([1, 1e-4, 0])
    exact = narrow.astype(np.float32)
    expected = exact + wide, exact * exact, (exact + wide).astype(ml_dtypes.bfloat16), exact.sum()
    for found, wanted in zip(run(narrow, wide), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def test_mixed_precision_is_found_inside_a_tuple(backend):
    run = pyxla.compile(parse("x = f32[3] parameter(0)  y = (bf16[2], s32[2]) topk(x), k=2"), backend=backend)
    np.testing.assert_array_equal(run(np.float32([1, 3, 2]))[0], np.array([3, 2], ml_dtypes.bfloat16), strict=True)


@pytest.mark.parametrize(
    ("instructions", "message"),
    [
        ("y = topk(x), k=2", "complex numbers have no order"),
        ("s = f32[3] all-reduce-start(x), to_apply=plus  y = f32[3] all-reduce-done(s)", "element types"),
        ("y = s64[3] collective-permute(x), source_target_pairs={{0,0}}", "must give the element types"),
        ("s = (c64[3], c64[4], u32[]) copy-start(x)  y = c64[4] copy-done(s)", "cannot run the operation 'copy-start'"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(backend, instructions, message):
    with pytest.raises(pyxla.UnsupportedError, match=message):
        pyxla.compile(parse(f"x = c64[3] parameter(0)  {instructions}"), backend=backend)


def test_the_spellings_of_2018_run(backend):
    run = pyxla.compile(
        parse("""
            x = f32[2,3] parameter(0)
            start = s32[2] constant(s32[2] {1, 1})
            window = f32[1,2] dynamic-slice(x, start), dynamic_slice_sizes={1,2}
            keys = f32[2] reshape(window)
            places = s32[2] iota()
            sorted = (f32[2], s32[2]) sort(keys, places), dimensions={0}
            order = s32[2] get-tuple-element(sorted), index=1
            moved = pred[2] not-equal-to(order, places)
            ROOT all = tuple(order, moved)"""),
        backend=backend,
    )
    order, moved = run(np.float32([[0, 0, 0], [0, 9, 4]]))
    assert (order.tolist(), moved.tolist()) == ([1, 0], [True, True])


def test_todays_spelling_of_the_total_order_runs(backend):
    text = "x = f32[2] parameter(0)  y = f32[2] parameter(1)  ROOT z = pred[2] compare(x, y), direction=LT, order=TOTAL"
    assert pyxla.compile(parse(text), backend=backend)(np.float32([-0.0, 1]), np.float32([0, np.nan])).all()


def test_a_generator_without_a_state_gives_the_same_bits(backend):
    run = pyxla.compile(
        parse("""
            key = u64[2] parameter(0)
            both = (u64[2], u32[5]) rng-bit-generator(key), algorithm=rng_philox
            alone = u32[5] rng-bit-generator(key), algorithm=rng_philox
            ROOT all = tuple(both, alone)"""),
        backend=backend,
    )
    (_, bits), alone = run(np.uint64([1, 2]))
    assert bits.any() and bits.tolist() == alone.tolist()


def test_a_sparse_product_is_planned_and_refused_by_name(backend):
    module = parse("""
        a = bf16[8,16] parameter(0)  b = bf16[32,8] parameter(1)  mask = u16[8,2] parameter(2)
        ROOT y = f32[8,8] dot(a, b, mask), lhs_contracting_dims={1}, rhs_contracting_dims={0}, sparsity=L.1@2:4""")
    assert pyxla.plan(module, optimize=True).memory_analysis().output_size_in_bytes == 256
    with pytest.raises(pyxla.UnsupportedError, match="dot with sparsity"):
        pyxla.compile(module, backend=backend)


@pytest.mark.parametrize("groups", ["{{0,1},{2,3}}", "[2,2]<=[4]", "[4,4]<=[16]", "[2,8]<=[8,2]T(1,0)"])
def test_an_asynchronous_collective_keeps_its_groups(groups):
    def groups_of(text):
        module = regularize(parse(f"x = f32[] parameter(0)  {text}"))
        return [each.op.groups for each in module.entry.instructions if isinstance(each.op, ops.AllReduce)]

    attributes = f"(x), replica_groups={groups}, to_apply=plus"
    started = groups_of(f"s = f32[] all-reduce-start{attributes}  d = f32[] all-reduce-done(s)")
    assert started == groups_of(f"d = f32[] all-reduce{attributes}") != []
