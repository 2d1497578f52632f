"""StableHLO that JAX does not print: other spellings, rarer operations, and broken text."""

import random
import re
import warnings

import numpy as np
import pytest

import pyxla
from pyxla.formats.stablehlo import looks_like_bytecode, looks_like_stablehlo, read_text
from pyxla.ir import Alias, ops, verify

X = np.array([[1, 2, 3], [6, 5, 4]], np.float32)
AT_LEAST_S = """({ ^bb0(%a: <f32>, %b: <f32>):
    %c = stablehlo.maximum %a, %b : <f32>
    %d = stablehlo.maximum %c, %s : <f32>
    stablehlo.return %d : <f32> })"""


def program(body, result):
    """A function of X and the scalar 4 that returns %r. `<2xf32>` is short for a tensor type."""
    text = f"func.func @main(%x: <2x3xf32>, %s: <f32>) -> <{result}> {{\n{body}\nreturn %r : <{result}>\n}}"
    return re.sub(r"(?<![\w>])<((?:\d+x)*\w+)>", r"tensor<\1>", text)


CASES = {
    "broadcast that reorders and stretches": (
        """%0 = stablehlo.reshape %x : (<2x3xf32>) -> <2x1x3xf32>
        %r = stablehlo.broadcast_in_dim %0, dims = [2, 1, 0] : (<2x1x3xf32>) -> <3x2x2xf32>""",
        np.broadcast_to(X.T[:, None], (3, 2, 2)),
    ),
    "old attributes and the mhlo dialect": (
        """%r = "mhlo.transpose"(%x) {permutation = dense<[1, 0]> : <2xi64>, mhlo.sharding = "{replicated}"}
            : (<2x3xf32>) -> <3x2xf32>  // a comment""",
        X.T,
    ),
    "reducer that captures": (
        f"""%0 = stablehlo.constant dense<0xFF800000> : <f32>
        %r = "stablehlo.reduce"(%x, %0) {AT_LEAST_S} {{dimensions = array<i64: 1>}} : (<2x3xf32>, <f32>) -> <2xf32>""",
        [4, 6],
    ),
    "reducer of a wider type": (
        """%0 = stablehlo.constant dense<100> : <3xi8>
        %1 = stablehlo.constant dense<0> : <i8>
        %2 = stablehlo.reduce(%0 init: %1) applies stablehlo.add across dimensions = [0] : (<3xi8>, <i8>) -> <i32>
        %r = stablehlo.convert %2 : (<i32>) -> <f32>""",
        300,
    ),
    "map that captures": (
        f"""%r = "stablehlo.map"(%x, %x) {AT_LEAST_S} {{dimensions = array<i64: 0, 1>}}
            : (<2x3xf32>, <2x3xf32>) -> <2x3xf32>""",
        np.maximum(X, 4),
    ),
    "comparator that captures": (
        """%r = "stablehlo.sort"(%x) ({ ^bb0(%a: <f32>, %b: <f32>):
            %c = stablehlo.remainder %a, %s : <f32>
            %d = stablehlo.remainder %b, %s : <f32>
            %e = stablehlo.compare GT, %c, %d : (<f32>, <f32>) -> <i1>
            stablehlo.return %e : <i1> }) : (<2x3xf32>) -> <2x3xf32>""",
        [[3, 2, 1], [6, 5, 4]],
    ),
    "loop in a branch, both capturing": (
        """%true = stablehlo.constant dense<true> : <i1>
        %limit = stablehlo.constant dense<10.0> : <f32>
        %r = "stablehlo.if"(%true) ({
          %0 = stablehlo.while(%i = %s) : <f32> cond {
            %1 = stablehlo.compare LT, %i, %limit : (<f32>, <f32>) -> <i1>
            stablehlo.return %1 : <i1>
          } do {
            %1 = stablehlo.add %i, %s : <f32>
            stablehlo.return %1 : <f32>
          }
          stablehlo.return %0 : <f32>
        }, { stablehlo.return %limit : <f32> }) : (<i1>) -> <f32>""",
        12,
    ),
    "scan": (
        """%zero = stablehlo.constant dense<0.0> : <2xf32>
        %r, %last = chlo.scan(%x) inits (%zero) dimension=1 attributes {is_reverse = true} {
        ^bb0(%row: <2xf32>, %carry: <2xf32>):
          %0 = stablehlo.add %row, %carry : <2xf32>
          stablehlo.return %0, %0 : <2xf32>, <2xf32>
        } : (<2x3xf32>, <2xf32>) -> (<2x3xf32>, <2xf32>)""",
        [[6, 5, 3], [15, 9, 4]],
    ),
    "scan without an input, whose body captures": (
        """%r, %last = "chlo.scan"(%s) ({ ^bb0(%carry: <f32>):
          %0 = stablehlo.add %carry, %s : <f32>
          stablehlo.return %0, %0 : <f32>, <f32>
        }) {dimension = 0, operandSegmentSizes = array<i32: 0, 1>} : (<f32>) -> (<3xf32>, <f32>)""",
        [8, 12, 16],
    ),
    "only the real part decides a boolean": (
        """%0 = stablehlo.constant dense<[(0.0, 1.0), (2.0, 0.0)]> : tensor<2xcomplex<f32>>
        %1 = stablehlo.convert %0 : (tensor<2xcomplex<f32>>) -> <2xi1>
        %r = stablehlo.convert %1 : (<2xi1>) -> <2xf32>""",
        [0, 1],
    ),
    "zero in a type that has none": (
        """%0 = stablehlo.constant dense<[0.0, 2.0]> : <2xf8E8M0FNU>
        %r = stablehlo.convert %0 : (<2xf8E8M0FNU>) -> <2xf32>""",
        [2.0**-127, 2],
    ),
    "implicit broadcasts": (
        """%0 = chlo.constant dense<[10.0, 20.0]> : <2xf32>
        %1 = chlo.broadcast_add %x, %0 {broadcast_dimensions = array<i64: 0>} : (<2x3xf32>, <2xf32>) -> <2x3xf32>
        %2 = chlo.broadcast_multiply %s, %1 : (<f32>, <2x3xf32>) -> <2x3xf32>
        %3 = "chlo.constant_like"(%x) {value = 0x3F800000 : f32} : (<2x3xf32>) -> <2x3xf32>
        %r = stablehlo.fma %2, %x, %3 : <2x3xf32>""",
        4 * (X + np.array([[10], [20]])) * X + 1,
    ),
    "fma keeps the whole product": (
        """%a = stablehlo.constant dense<134217729.0> : <f64>
        %c = stablehlo.constant dense<-18014398777917440.0> : <f64>
        %0 = stablehlo.fma %a, %a, %c : <f64>
        %r = stablehlo.convert %0 : (<f64>) -> <f32>""",
        1,
    ),
    "einsum": (
        """%0 = stablehlo.einsum %x, %x, config = "ij,ik->kj" : (<2x3xf32>, <2x3xf32>) -> <3x3xf32>
        %1 = stablehlo.dot %x, %0 : (<2x3xf32>, <3x3xf32>) -> <2x3xf32>
        %r = stablehlo.unary_einsum %1, config = "ij->j" : (<2x3xf32>) -> <3xf32>""",
        (X @ X.T @ X).sum(0),
    ),
    "index select": (
        """%0 = stablehlo.constant dense<[[2, 0], [1, 1]]> : <2x2xi32>
        %r = "stablehlo.torch_index_select"(%x, %0) {dim = 1, batch_dims = 1} : (<2x3xf32>, <2x2xi32>) -> <2x2xf32>""",
        [[3, 1], [5, 5]],
    ),
    "dynamic operations with fixed sizes": (
        """%0 = stablehlo.constant dense<[0, 1]> : <2xi32>
        %1 = stablehlo.constant dense<[1, 2]> : <2xi32>
        %2 = stablehlo.constant dense<[2, 5]> : <2xi32>
        %3 = stablehlo.constant dense<0> : <2xi32>
        %4 = stablehlo.dynamic_pad %x, %s, %0, %0, %3 : (<2x3xf32>, <f32>, <2xi32>, <2xi32>, <2xi32>) -> <2x5xf32>
        %r = stablehlo.real_dynamic_slice %4, %3, %2, %1 : (<2x5xf32>, <2xi32>, <2xi32>, <2xi32>) -> <2x3xf32>""",
        [[4, 2, 4], [4, 5, 4]],
    ),
    "dynamic convolution": (
        """%0 = stablehlo.reshape %x : (<2x3xf32>) -> <2x3x1xf32>
        %1 = stablehlo.constant dense<1.0> : <2x1x1xf32>
        %2 = stablehlo.constant dense<[[1, 0]]> : <1x2xi64>
        %r = "stablehlo.dynamic_conv"(%0, %1, %2) {dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>,
            feature_group_count = 1, batch_group_count = 1} : (<2x3x1xf32>, <2x1x1xf32>, <1x2xi64>) -> <2x3x1xf32>""",
        [[[1], [3], [5]], [[6], [11], [9]]],
    ),
    "booleans packed into bits": (
        """%0 = stablehlo.constant dense<"0x0501"> : <9xi1>
        %r = stablehlo.convert %0 : (<9xi1>) -> <9xf32>""",
        [1, 0, 1, 0, 0, 0, 0, 0, 1],
    ),
    "annotations": (
        """%0 = sdy.sharding_constraint %x <@mesh, [{"i"}, {?}]> : <2x3xf32>
        sdy.sharding_group %0 group_id=1 : <2x3xf32>
        %r = sdy.named_computation<"twice">(%0) (%y: <2x3xf32>) {
          %1 = stablehlo.add %y, %y {mhlo.frontend_attributes = {a = "b"}} : <2x3xf32>
          sdy.return %1 : <2x3xf32>
        } : (<2x3xf32>) -> <2x3xf32>""",
        2 * X,
    ),
    "operation in the guise of a custom call": (
        """%r, %i = stablehlo.custom_call @mhlo.topk(%x) {mhlo.attributes = {k = 1 : i64}, mhlo.version = 1 : i64}
            : (<2x3xf32>) -> (<2x1xf32>, <2x1xi32>)""",
        [[3], [6]],
    ),
}
PROGRAMS = {
    name: program(body, "".join(f"{size}x" for size in np.shape(expected)) + "f32")
    for name, (body, expected) in CASES.items()
}
COLLECTIVES = program(
    """%0 = "stablehlo.all_to_all"(%x) {split_dimension = 0, concat_dimension = 1, split_count = 2,
        replica_groups = dense<[[0, 1]]> : <1x2xi64>} : (<2x3xf32>) -> <1x6xf32>
    %r = "stablehlo.all_gather"(%0) {all_gather_dim = 0,
        channel_handle = #stablehlo.channel_handle<handle = 3, type = 1>,
        replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [#stablehlo.axis_ref<name = "i">]>,
        use_global_device_ids} : (<1x6xf32>) -> <2x6xf32>""",
    "2x6xf32",
)
COLLECTIVES = 'sdy.mesh @mesh = <["i"=2, "j"=3]>\n' + COLLECTIVES


def run(text):
    return pyxla.compile(verify(read_text(text)), backend="interpreter")(X, np.float32(4))


@pytest.mark.parametrize("name", CASES)
def test_operation(name):
    np.testing.assert_array_equal(run(PROGRAMS[name]), np.array(CASES[name][1], np.float32), strict=True)


def test_collectives_keep_their_groups():
    entry = verify(read_text(COLLECTIVES)).entry
    assert entry.instructions[2].op == ops.AllToAll(dimensions=(0,), groups=((0, 1),))
    groups = ((0, 3), (1, 4), (2, 5))
    assert entry.root.op == ops.AllGather(dimension=0, groups=groups, channel_id=3, use_global_device_ids=True)


def test_resources_hold_constants_and_may_be_left_out():
    text = program("%r = stablehlo.constant dense_resource<weights> : <2xf32>", "2xf32")
    assert read_text(text).entry.root.op == ops.Constant(None)
    text += '\n{-# dialect_resources: { builtin: { weights: "0x040000000000803F00000040" } } #-}'
    np.testing.assert_array_equal(run(text), [1, 2])


def test_a_call_site_gives_its_innermost_frame():
    body = '%r = stablehlo.negate %s : <f32> loc("caf\\C3\\A9"(callsite(#inner at "outer.py":9:1)))'
    root = read_text(program(body, "f32") + '\n#inner = loc("f"("inner.py":3:4 to :8))').entry.root
    assert (root.metadata.op_name, root.metadata.source, root.line) == ("café", "inner.py:3", 2)


def test_a_buffer_donor_has_no_result():
    text = program("%r = stablehlo.negate %s : <f32>", "f32").replace(", %s", " {jax.buffer_donor = true}, %s")
    assert read_text(text).aliases == (Alias(0),)


def test_an_unknown_operation_is_read_but_not_run():
    with pytest.warns(UserWarning, match="stablehlo.frob"), pytest.raises(pyxla.UnsupportedError, match="frob"):
        run(program('%r = "stablehlo.frob"(%s) : (<f32>) -> <f32>', "f32"))


def test_other_formats_are_not_taken_for_stablehlo():
    assert not any(map(looks_like_stablehlo, ["", "HloModule m", "ENTRY main {", 'node { name: "x" }']))
    assert not any(map(looks_like_bytecode, [b"", b"\xff" * 64, bytes(64), b"HloModule m"]))


def test_an_error_shows_the_line_and_points_at_the_spot():
    with pytest.raises(pyxla.ParseError) as error:
        read_text(program("%r = stablehlo.negate %s ; <f32>", "f32"), file="m.mlir")
    assert str(error.value).splitlines() == [
        "m.mlir:2:26: expected ':', found ';'",
        "    %r = stablehlo.negate %s ; tensor<f32>",
        "                             ^",
    ]


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        ("%r = stablehlo.negate %y : <f32>", pyxla.ParseError, "%y is not defined"),
        ("%s = stablehlo.negate %s : <f32>", pyxla.ParseError, "%s is defined twice"),
        ("%r:99999999 = stablehlo.negate %s : <f32>", pyxla.ParseError, "1 result type"),
        ("%r = stablehlo.negate %x : <f32>", pyxla.VerifyError, r"declared as f32\[\], but has the shape f32\[2,3\]"),
        ("%r = stablehlo.constant dense<[[1, 2, 3], [4]]> : <2x2xi8>", pyxla.ParseError, "do not form an array"),
        ("%r = stablehlo.constant dense<256> : <i8>", pyxla.ParseError, "not a value of type s8"),
        ('%r = stablehlo.constant dense<"0x00"> : <2xf32>', pyxla.ParseError, "takes 8 bytes"),
        ("%r = stablehlo.constant dense<0> : <9999999999x9999999999xi8>", pyxla.VerifyError, "too large"),
        ("%r = stablehlo.negate %s {twice = true} : <f32>", pyxla.UnsupportedError, "the attribute twice"),
        ("%r = stablehlo.negate %s : tensor<!quant.uniform<i8:f32, 1.0>>", pyxla.UnsupportedError, "quantized"),
        ("%r = call @main(%x, %s) : (<2x3xf32>, <f32>) -> <f32>", pyxla.UnsupportedError, "recursive"),
        (
            "%r = stablehlo.custom_call @mhlo.tan(%s) {mhlo.attributes = {twice = true}} : (<f32>) -> <f32>",
            pyxla.UnsupportedError,
            "the attribute twice",
        ),
        (
            '%r = "stablehlo.collective_permute"(%s) {source_target_pairs = [[0, 0, 0]]} : (<f32>) -> <f32>',
            pyxla.VerifyError,
            "one source and one target",
        ),
        ("%r = call @lost() : () -> <f32>", pyxla.VerifyError, "no function @lost"),
        ("%r = stablehlo.negate %s {a = " + "[" * 10_000, pyxla.ParseError, "nest at most"),
        ('"a.b"() ({' * 10_000, pyxla.ParseError, "nest at most"),
    ],
    ids=lambda each: each[:30] if isinstance(each, str) else "",
)
def test_a_fault_is_named_with_its_line(body, kind, message):
    with pytest.raises(kind, match=rf"line [12], column \d+: .*{message}") as error:
        read_text(program(body, "f32"))
    assert len(str(error.value)) < 400


def test_regions_nest_up_to_the_limit():
    body = "%r = stablehlo.negate %s : <f32>"
    for _ in range(97):
        body = f'%r = "stablehlo.case"(%i) ({{ {body} stablehlo.return %r : <f32> }}) : (<i32>) -> <f32>'
    assert len(read_text(program("%i = stablehlo.constant dense<0> : <i32>" + body, "f32")).computations) == 98


def test_long_chains_of_values_calls_and_locations_do_not_recurse():
    count, type_ = 3000, "tensor<f32>"
    lines = ['#loc0 = loc("deep.py":7:0)'] + [f"#loc{i + 1} = loc(callsite(#loc{i} at #loc{i}))" for i in range(count)]
    for i in range(count):
        step = f"call @f{i + 1}(%x) : ({type_}) ->" if i + 1 < count else "stablehlo.negate %x :"
        body = f"%y = {step} {type_} loc(#loc{count}) return %y : {type_}"
        lines.append(f"func.func {'private' if i else ''} @f{i}(%x: {type_}) -> {type_} {{ {body} }}")
    module = read_text("\n".join(lines))
    assert (len(module.computations), module.entry.root.metadata.source) == (count, "deep.py:7")


def mutations(texts, count, seed):
    chance = random.Random(seed)
    split = [re.findall(r"\s+|[%#@]?[\w.]+|.", text) for text in texts]
    pool = [token for tokens in split for token in tokens if token.strip()] + ["-1", "99999999999999999999", '"', "\0"]
    for _ in range(count):
        tokens = list(chance.choice(split))
        for _ in range(chance.choice([1, 1, 2, 3])):
            at = chance.randrange(len(tokens))
            # A token of the same kind often still parses, and so reaches the rules.
            alike = [each for each in chance.sample(pool, 100) if each[0] == tokens[at][:1] or each[0] in "-0129"]
            tokens[at] = chance.choice(chance.choice([[""], pool, alike or pool, alike or pool]))
        yield "".join(tokens)


def test_mutated_text_gives_a_valid_module_or_a_short_error():
    read = 0
    for text in mutations([*PROGRAMS.values(), COLLECTIVES], 2000, seed=0):
        with warnings.catch_warnings(action="ignore"):
            try:
                module = read_text(text)
            except pyxla.Error as error:
                assert re.match(r"line \d+, column \d+: ", str(error)) and len(str(error)) < 700
                continue
        read += bool(verify(module))
    assert read > 20
