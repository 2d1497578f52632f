"""Valid MLIR that people and other tools write: aliases, MHLO's enumerations, and other dialects."""

import numpy as np
import pytest

import pyxla

ALIASES = """
!element = f32  // a comment
!same = !element
!row = tensor<3x!same>
!pair = tuple<!row, !row>
!unused = tensor<?x!quant.uniform<i8:f32, 0.5>>
!binary = (!row, !row) -> !row
#weights = dense<[1.0, 10.0, 100.0]> : !row
#axes = [0]
#less = #stablehlo<comparison_direction LT>
func.func @main(%x: !row) -> !row {
  %w = stablehlo.constant #weights
  %0 = "stablehlo.multiply"(%x, %w) : !binary
  %1 = stablehlo.tuple %0, %x : !pair
  %2 = stablehlo.get_tuple_element %1[0] : (!pair) -> !row
  %3 = stablehlo.reverse %2, dims = #axes : !row
  %4 = "stablehlo.compare"(%3, %w) {comparison_direction = #less} : (!row, !row) -> tensor<3xi1>
  %5 = stablehlo.select %4, %x, %3 : tensor<3xi1>, !row
  return %5 : !row
}"""


def run(text, *arguments):
    return pyxla.compile(pyxla.parse(text), backend="interpreter")(*arguments)


@pytest.mark.parametrize("around", ["{}", "This fails:\n```mlir{}\n```\n"])
def test_aliases_stand_for_types_and_attributes(around):
    assert run(around.format(ALIASES), np.float32([1, 2, 3])).tolist() == [300, 20, 3]


def test_an_alias_of_a_type_that_pyxla_lacks_is_refused_where_it_is_used():
    with pytest.raises(pyxla.UnsupportedError, match="quantized"):
        pyxla.parse("!q = !quant.uniform<i8:f32, 0.5>\nfunc.func @main(%x: tensor<3x!q>) { return }")


@pytest.mark.parametrize(
    ("first", "step"), [("!a0 = tensor<f32>", "!a{1} = tuple<!a{0}, !a{0}>"), ("#a0 = 1", "#a{1} = [#a{0}, #a{0}]")]
)
def test_aliases_that_double_each_other_are_refused(first, step):
    lines = [first, *(step.format(n, n + 1) for n in range(60)), "func.func @main() { return }"]
    with pytest.raises(pyxla.ParseError, match="stands for more than"):
        pyxla.parse("\n".join(lines))


@pytest.mark.parametrize(
    "direction", ["#mhlo<comparison_direction LT>", '#mhlo<"comparison_direction LT">', "#mhlo.direction<LT>", '"LT"']
)
def test_every_spelling_of_an_enumeration(direction):
    text = f"""func.func @main(%x: tensor<f32>, %y: tensor<f32>) -> tensor<i1> {{
        %0 = "mhlo.compare"(%x, %y) {{comparison_direction = {direction}}} : (tensor<f32>, tensor<f32>) -> tensor<i1>
        return %0 : tensor<i1> }}"""
    assert [bool(run(text, 1.0, y)) for y in (0.0, 1.0, 2.0)] == [False, False, True]


def test_a_vendors_attributes_do_not_stop_the_plan():
    module = pyxla.parse("""func.func @main(%x: tensor<3xf32>) -> tensor<5xf32> {
        %0 = "mhlo.custom_call"(%x) {call_target_name = "vendor.norm", options = {axis = 0 : i64},
            custom_call_schedule = #mhlo<custom_call_schedule NONE>} : (tensor<3xf32>) -> tensor<5xf32>
        return %0 : tensor<5xf32> }""")
    assert pyxla.plan(module).memory_analysis().output_size_in_bytes == 20
    with pytest.raises(pyxla.UnsupportedError, match=r"vendor\.norm"):
        pyxla.compile(module)


@pytest.mark.parametrize(
    ("dialect", "argument", "body"),
    [
        ("cf", "tensor<f32>", "cf.br ^next(%x : tensor<f32>)"),
        ("cf", "tensor<f32>", '"cf.br"(%x)[^next] : (tensor<f32>) -> ()'),
        ("scf", "tensor<f32>", "scf.for %i = %x to %x step %x { scf.yield }"),
        ("torch", "!torch.vtensor<[3],f32>", ""),
        ("memref", "memref<3xf32>", ""),
    ],
)
def test_another_dialect_is_refused_by_its_name(dialect, argument, body):
    with pytest.raises(pyxla.UnsupportedError, match=f"the {dialect} dialect"):
        pyxla.parse(f"func.func @main(%x: {argument}) {{\n{body}\nreturn\n}}")
