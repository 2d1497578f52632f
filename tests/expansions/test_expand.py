"""Expansion keeps a program's meaning, by the interpreter's account and by XLA's, and leaves only the core set."""

import numpy as np
import pytest
import scipy.special
from built_programs import optimize
from random_programs.running import assert_same, random_arguments, run_on, run_on_xla

import pyxla
from pyxla.expand import expand
from pyxla.expand.flatten_tuples import is_flat
from pyxla.expand.scalar_functions import is_elementwise
from pyxla.ir import ops, verify

FUNCTIONS = """
add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = f32[] add(a, b) }
ge { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = pred[] compare(a, b), direction=GE }
lt { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = pred[] compare(a, b), direction=LT }
same { ROOT a = f32[] parameter(0) }
branching_max {
  a = f32[] parameter(0)  b = f32[] parameter(1)  c = pred[] compare(a, b), direction=GE
  ROOT r = f32[] conditional(c, a, b), true_computation=same, false_computation=same
}
array_add {
  a = f32[] parameter(0)  b = f32[] parameter(1)  a1 = f32[1] reshape(a)  b1 = f32[1] reshape(b)
  both = f32[2] concatenate(a1, b1), dimensions={0}  zero = f32[] constant(0)
  ROOT r = f32[] reduce(both, zero), dimensions={0}, to_apply=add
}
array_ge {
  a = f32[] parameter(0)  b = f32[] parameter(1)  c = f32[] call(a, b), to_apply=branching_max
  ROOT r = pred[] compare(a, c), direction=EQ
}
sum_and_max {
  a = f32[] parameter(0)  b = f32[] parameter(1)  c = f32[] parameter(2)  d = f32[] parameter(3)
  s = f32[] add(a, c)  m = f32[] call(b, d), to_apply=branching_max  ROOT r = (f32[], f32[]) tuple(s, m)
}
"""


def parse(entry, functions=""):
    return pyxla.parse(f"HloModule test\n{FUNCTIONS}{functions}\nENTRY main {{\n{entry}\n}}")


def assert_core(module):
    for computation in verify(module).computations:
        for each in computation.instructions:
            assert each.shape == each.shape.without_layout() and not each.extras and not each.after
            assert not any(leaf.is_token for _, leaf in each.shape.leaves())
            if isinstance(each.op, ops.While | ops.Conditional):
                assert is_flat(each.shape) and all(is_flat(callee.parameters[0].shape) for callee in each.callees)
            elif not isinstance(each.op, ops.Tuple | ops.GetTupleElement | ops.CustomCall):
                assert all(operand.shape.size for operand in each.operands)
                assert all(map(is_elementwise, each.callees))


def check(entry, functions="", xla=True):
    module = parse(entry, functions)
    expanded = expand(module)
    assert_core(expanded)
    arguments = random_arguments(module, seed=0)
    results = run_on("interpreter", expanded, arguments)
    assert_same(results, run_on("interpreter", module, arguments), tolerance=1e-5)
    if xla:
        assert_same(results, run_on_xla(module, arguments), tolerance=1e-5)
    return expanded


def opcodes(module):
    return {each.opcode for computation in module.computations for each in computation.instructions}


def test_calls_fusions_and_copies_go_away():
    twice = "twice { p = f32[2,3]{0,1} parameter(0)  ROOT r = f32[2,3]{0,1} add(p, p) }"
    expanded = check(
        """x = f32[2,3] parameter(0)  c = f32[2,3]{0,1} copy(x)  f = f32[2,3]{0,1} fusion(c), kind=kLoop, calls=twice
        ROOT r = f32[2,3] call(f), to_apply=twice""",
        twice,
        xla=False,
    )
    assert opcodes(expanded) == {"parameter", "add"}


def test_asynchronous_pairs_become_ordinary_instructions():
    module = parse("""x = f32[] parameter(0)  v = f32[2] broadcast(x), dimensions={}
        s1 = ((f32[], f32[]), f32[], s32[]) async-start(x, x), calls=add
        u1 = ((f32[], f32[]), f32[], s32[]) async-update(s1)  d1 = f32[] async-done(u1)
        s2 = (f32[], f32[], u32[]) copy-start(d1)  d2 = f32[] copy-done(s2)
        s3 = ((f32[]), f32[]) negate-start(d2)  d3 = f32[] negate-done(s3)
        s4 = f32[] all-reduce-start(d3), replica_groups={{0}}, to_apply=add  d4 = f32[] all-reduce-done(s4)
        s5 = (f32[2], f32[2]) all-gather-start(v), dimensions={0}  d5 = f32[2] all-gather-done(s5)
        s6 = (f32[], f32[], u32[], u32[]) collective-permute-start(x), source_target_pairs={}
        d6 = f32[] collective-permute-done(s6)  ROOT r = (f32[], f32[2], f32[]) tuple(d4, d5, d6)""")
    results = run_on("interpreter", expand(module), [np.array(3, np.float32)])
    assert [each.tolist() for each in results] == [-6, [3, 3], 0]


def chain_of_calls(depth, calls):
    functions = ["f0 { x0 = f32[] parameter(0)  ROOT r = f32[] negate(x0) }"]
    for i in range(1, depth):
        steps = " ".join(f"x{j + 1} = f32[] call(x{j}), to_apply=f{i - 1}" for j in range(calls))
        functions.append(f"f{i} {{ x0 = f32[] parameter(0)  {steps} }}")
    return parse(f"x = f32[] parameter(0)  ROOT r = f32[] call(x), to_apply=f{depth - 1}", "\n".join(functions))


def test_deep_calls_are_inlined():
    assert [each.opcode for each in expand(chain_of_calls(90, 1)).entry.instructions] == ["parameter", "negate"]


def test_calls_that_multiply_are_refused():
    with pytest.raises(pyxla.UnsupportedError, match=r"line \d+.*limit"):
        expand(chain_of_calls(60, 2))


def test_inlined_instructions_take_the_source_line_of_their_call():
    module = parse("""x = f32[] parameter(0)
        ROOT r = f32[] call(x, x), to_apply=add, metadata={source_file="model.py" source_line=7}""")
    assert expand(module).entry.root.metadata.source == "model.py:7"


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("f32[2,3,4]{0,2,1}", "f32[4,6]{0,1}"),
        ("f32[2,3]{1,0}", "f32[2,3]{0,1}"),
        ("f32[2,3]{0,1}", "s32[6]{0}"),
        ("u8[4,2]{0,1}", "u32[2]{0}"),
        ("u32[2,3]{0,1}", "u16[3,4]{1,0}"),
        ("f32[4,6]{1,0:T(2,3)}", "f32[24]{0}"),
        ("f32[24]{0}", "f32[3,5]{1,0:T(2,2)}"),
        ("f32[3,5]{1,0:T(2,2)}", "f32[5,3]{0,1:T(2,2)}"),
        ("f32[2,3,4]{2,1,0:T(*,2,2)}", "f32[4,6]{0,1:T(2,2)(2,1)}"),
    ],
)
def test_a_bitcast_reads_the_same_bytes_under_another_layout(source, target):
    module = parse(f"x = {source} parameter(0)  ROOT r = {target} bitcast(x)")
    (x,) = random_arguments(module, seed=0)
    stored = pyxla.Literal.of(x).to_bytes(pyxla.Shape.parse(source).layout)
    expanded = expand(module)
    assert "bitcast" not in opcodes(expanded)
    expected = pyxla.Literal.from_bytes(pyxla.Shape.parse(target), stored).view()
    assert_same(run_on("interpreter", expanded, [x]), [expected])


def test_nested_loop_state_and_tokens_are_flattened():
    state = "((s32[], token[]), (f32[3], ()))"
    functions = f"""
    test {{ s = {state} parameter(0)  h = (s32[], token[]) get-tuple-element(s), index=0
      i = s32[] get-tuple-element(h), index=0  n = s32[] constant(3)  ROOT r = pred[] compare(i, n), direction=LT }}
    step {{ s = {state} parameter(0)  h = (s32[], token[]) get-tuple-element(s), index=0
      i = s32[] get-tuple-element(h), index=0  t = token[] get-tuple-element(h), index=1  u = token[] after-all(t)
      one = s32[] constant(1)  j = s32[] add(i, one)  g = (s32[], token[]) tuple(j, u)
      d = (f32[3], ()) get-tuple-element(s), index=1  x = f32[3] get-tuple-element(d), index=0  y = f32[3] add(x, x)
      e = () tuple()  f = (f32[3], ()) tuple(y, e)  ROOT r = {state} tuple(g, f) }}"""
    check(
        f"""x = f32[3] parameter(0)  zero = s32[] constant(0)  t = token[] after-all()  e = () tuple()
        h = (s32[], token[]) tuple(zero, t)  d = (f32[3], ()) tuple(x, e)  s = {state} tuple(h, d)
        w = {state} while(s), condition=test, body=step  l = (f32[3], ()) get-tuple-element(w), index=1
        ROOT r = f32[3] get-tuple-element(l), index=0""",
        functions,
    )


WINDOWS = [
    ("size=2x2 stride=2x2", "4,5"),
    ("size=2x2 stride=3x4", "3,3"),
    ("size=3x3 stride=2x2 pad=1_1x0_1", "5,5"),
    ("size=2x3", "8,8"),
    ("size=9x2 stride=100x1", "1,9"),
    ("size=9x9 pad=1_1x2_0", "3,4"),
]
WINDOWS_BEYOND_XLA = [
    ("size=2x2 stride=2x2 pad=3_0x-1_-1", "6,4"),
    ("size=2x2 stride=1x2 rhs_dilate=3x2", "6,4"),
    ("size=2x2 stride=2x2 lhs_dilate=2x1", "8,5"),
]


@pytest.mark.parametrize("select", ["ge", "lt", "array_ge"])
@pytest.mark.parametrize(("window", "source"), WINDOWS + WINDOWS_BEYOND_XLA)
def test_select_and_scatter(window, source, select):
    expanded = check(
        f"""x = f32[9,10] parameter(0)  s = f32[{source}] parameter(1)  z = f32[] constant(0)
        ROOT r = f32[9,10] select-and-scatter(x, s, z), window={{{window}}}, select={select}, scatter=add""",
        xla=select == "ge" and (window, source) in WINDOWS,
    )
    if select != "array_ge" and "9x9" not in window and "lhs_dilate" not in window:
        assert not opcodes(expanded) & {"while", "scatter", "reduce-window"}


SCATTER = "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0,1}, index_vector_dim=1"
PROGRAMS = {
    "tuple constant": "c = (f32[2], (s32[])) constant(({1, 2}, (3)))  ROOT r = f32[2] get-tuple-element(c), index=0",
    "branches over arrays": """a = f32[] parameter(0)  b = f32[] parameter(1)
        ROOT r = f32[] call(a, b), to_apply=branching_max""",
    "map": "a = f32[2,3] parameter(0)  b = f32[2,3] parameter(1)  ROOT r = pred[2,3] map(a, b), to_apply=ge",
    "map that branches": """a = f32[2,3] parameter(0)  b = f32[2,3] parameter(1)
        ROOT r = f32[2,3] map(a, b), to_apply=branching_max""",
    "reduce with arrays": """x = f32[3,2,7] parameter(0)  z = f32[] constant(0)
        ROOT r = f32[2] reduce(x, z), dimensions={2,0}, to_apply=array_add""",
    "variadic reduce that branches": """x = f32[3,5] parameter(0)  z = f32[] constant(0)
        ROOT r = (f32[3], f32[3]) reduce(x, x, z, z), dimensions={1}, to_apply=sum_and_max""",
    "window that branches": """x = f32[4,5] parameter(0)  z = f32[] constant(-inf)
        ROOT r = f32[3,7] reduce-window(x, z), to_apply=branching_max,
          window={size=2x2 stride=2x1 pad=1_1x0_0 lhs_dilate=1x2 rhs_dilate=1x2}""",
    "scatter with arrays": f"""x = f32[4,5] parameter(0)  u = f32[5,2] parameter(1)
        i = s32[5,2] constant({{{{0,0}}, {{0,1}}, {{-1,0}}, {{3,4}}, {{3,3}}}})
        ROOT r = f32[4,5] scatter(x, i, u), {SCATTER}, to_apply=array_add""",
    "dimension size": "x = f32[4,5] parameter(0)  ROOT r = s32[] get-dimension-size(x), dimensions={1}",
    "widening dot": """a = s8[3,40] parameter(0)
        ROOT r = s32[3,3] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={1}""",
    "dot of pred": """a = pred[5,2] parameter(0)
        ROOT r = pred[5,5] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={1}""",
    "batch norm inference": """x = f32[2,3,4] parameter(0)  s = f32[3] parameter(1)  o = f32[3] parameter(2)
        m = f32[3] parameter(3)  v = f32[3] multiply(m, m)
        ROOT r = f32[2,3,4] batch-norm-inference(x, s, o, m, v), epsilon=0.01, feature_index=1""",
    "batch norm training": """x = f32[2,3,4] parameter(0)  s = f32[3] parameter(1)  o = f32[3] parameter(2)
        ROOT r = (f32[2,3,4], f32[3], f32[3]) batch-norm-training(x, s, o), epsilon=0.01, feature_index=1""",
    "batch norm gradient": """x = f32[2,3,4] parameter(0)  s = f32[3] parameter(1)  m = f32[3] parameter(2)
        v = f32[3] multiply(m, m)  g = f32[2,3,4] parameter(3)
        ROOT r = (f32[2,3,4], f32[3], f32[3]) batch-norm-grad(x, s, m, v, g), epsilon=0.01, feature_index=1""",
    "one process": """x = f32[3] parameter(0)  a = f32[3] all-reduce(x), replica_groups={{0}}, to_apply=add
        g = f32[3] all-gather(a), replica_groups={}, dimensions={0}  i = u32[] replica-id()
        ROOT r = (f32[3], u32[]) tuple(g, i)""",
    "sharding hint": 'x = f32[3] parameter(0)  ROOT r = f32[3] custom-call(x), custom_call_target="Sharding"',
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_expansion_keeps_the_meaning(name):
    check(PROGRAMS[name], xla=not any(word in name for word in ("branch", "with arrays", "tuple")))


@pytest.mark.parametrize(
    "root",
    [
        "f32[0,3] exponential(e)",
        "f32[4,3] concatenate(e, x, e, x), dimensions={0}",
        "f32[2,3] pad(e, s), padding=1_1x0_0",
        "f32[3] reduce(e, s), dimensions={0}, to_apply=add",
        "f32[2,3] reduce-window(e, z), window={size=2x1 pad=2_1x0_0}, to_apply=add",
        "f32[3,3] dot(e, e), lhs_contracting_dims={0}, rhs_contracting_dims={0}",
        "f32[2,3] dynamic-update-slice(x, e, i, i)",
        "f32[2,3] select-and-scatter(x, e, z), window={size=3x1}, select=ge, scatter=add",
        "f32[2,3] gather(x, none), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={}, index_vector_dim=1,"
        " slice_sizes={1,3}",
        "f32[2,3] scatter(x, none, x), update_window_dims={1}, inserted_window_dims={0},"
        " scatter_dims_to_operand_dims={}, index_vector_dim=1, to_apply=add",
        "f32[2,3] scatter(x, none, e), update_window_dims={1}, inserted_window_dims={0},"
        " scatter_dims_to_operand_dims={0,1}, index_vector_dim=0, to_apply=add",
    ],
)
def test_nothing_computes_on_an_empty_array(root):
    check(
        f"""e = f32[0,3] parameter(0)  x = f32[2,3] parameter(1)  s = f32[] parameter(2)  none = s32[2,0] parameter(3)
        z = f32[] constant(0)  i = s32[] constant(0)  ROOT r = {root}""",
        xla="none" not in root,
    )


@pytest.mark.parametrize(
    ("root", "cause"),
    [
        ("f32[3] all-reduce(x), replica_groups={{0,1}}, to_apply=add", "several processes"),
        ('f32[3] custom-call(x), custom_call_target="mystery"', "mystery"),
        ('f32[1] custom-call(x), custom_call_target="SPMDFullToShardShape"', "SPMDFullToShardShape"),
        ("f32[300] constant({...})", "left out"),
        ("f32[5] bitcast(x)", "size in bytes"),
    ],
)
def test_what_cannot_be_expanded_is_refused_by_line_but_kept_for_planning(root, cause):
    module = parse(f"x = f32[3] parameter(0)\nROOT culprit = {root}")
    with pytest.raises(pyxla.UnsupportedError, match=rf"%culprit \(line {module.entry.root.line}\).*{cause}"):
        expand(module)
    assert expand(module, strict=False).entry.root.opcode == module.entry.root.opcode


@pytest.mark.parametrize(("name", "oracle"), [("lgamma", scipy.special.gammaln), ("digamma", scipy.special.digamma)])
def test_special_function_calls_are_right_to_the_last_place(backend, name, oracle):
    module = parse(f'x = f32[8] parameter(0)  ROOT r = f32[8] custom-call(x), custom_call_target="cpu_{name}_ffi"')
    x = np.float32([1, 2, 5, 1.4616321, -2.4570247, -0.504083, 1e-9, 3e20])  # among them, zeros of both functions
    (result,) = run_on(backend, module, [x])
    np.testing.assert_array_max_ulp(result, oracle(x.astype(np.float64)).astype(np.float32), 1)


@pytest.mark.parametrize("kind", ["f32", "bf16", "c64"])
def test_what_is_recomputed_behind_a_barrier_is_not_merged_with_the_original(kind):
    text = """x = T[9] parameter(0)  n = s32[] constant(2)  t = (T[9], s32[]) tuple(x, n)
        b = (T[9], s32[]) opt-barrier(t)  y = T[9] get-tuple-element(b), index=0
        first = T[9] exponential(x)  again = T[9] exponential(y)  ROOT r = T[9] add(first, again)"""
    module = parse(text.replace("T[", f"{kind}["))
    optimized = optimize(module)
    assert [each.opcode for one in optimized.computations for each in one.instructions].count("exponential") == 2
    arguments = random_arguments(module, seed=0)
    assert_same(run_on("interpreter", optimized, arguments), run_on("interpreter", module, arguments), tolerance=1e-5)
