"""Tuples, tokens, calls, loops and branches. What a region captures joins the tuple that its computation takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from pyxla.errors import ParseError, VerifyError
from pyxla.formats.stablehlo.attributes import AttributeParser
from pyxla.formats.stablehlo.scope import Scope
from pyxla.formats.stablehlo.site import RULES, Fields, Results, Site, constant_ints, rule
from pyxla.formats.stablehlo.syntax import Region
from pyxla.ir import Builder, Computation, ElementType, Instruction, Shape, ops
from pyxla.ir.op import require_axes

Values = list[Instruction]


@rule("tuple")
def _tuple(site: Site) -> Results:
    return site.build.pack(site.operands)


@rule("get_tuple_element")
def _get_tuple_element(site: Site) -> Results:
    return site.emit(ops.GetTupleElement(site.integer("index")))


@rule("after_all", "create_token")
def _after_all(site: Site) -> Results:
    return site.emit(ops.AfterAll())


@rule("optimization_barrier")
def _optimization_barrier(site: Site) -> Results:
    operands = site.operands if len(site.operands) == 1 else [site.build.pack(site.operands)]
    return site.emit(ops.OptimizationBarrier(), operands)


@rule("copy")
def _copy(site: Site) -> Results:
    return site.emit(ops.Copy())


@rule("func.call", "composite")
def _call(site: Site) -> Results:
    name = site.take("callee" if site.operation.name == "func.call" else "decomposition", str)
    return site.emit(ops.Call(site.scope.program.function(name)))


def _over_tuple(
    site: Site, name: str, state: Shape, captures: Sequence[str], root: Callable[[Scope, Values, Values], Instruction]
) -> Computation:
    """A computation of one tuple that ends with the captures. `root` gets the elements before them, and them."""
    scope = site.scope.nested(name)
    elements = scope.build.unpack(scope.build.parameter(state))
    count = len(elements) - len(captures)
    scope.values.update(zip(captures, elements[count:], strict=True))
    return scope.build.finish(root(scope, elements[:count], elements[count:]))


@rule("while")
def _while(site: Site) -> Results:
    condition, body = site.regions(2)
    captures = site.scope.captures([condition, body])
    state = site.build.pack([*site.operands, *captures.values()])

    def test(scope: Scope, carried: Values, _: Values) -> Instruction:
        results = scope.run(condition, carried)
        if len(results) != 1:
            raise VerifyError(f"its condition must return one value, not {len(results)}")
        return results[0]

    def step(scope: Scope, carried: Values, captured: Values) -> Instruction:
        return scope.build.pack(scope.run(body, carried) + captured)

    names = list(captures)
    op = ops.While(
        _over_tuple(site, "condition", state.shape, names, test), _over_tuple(site, "body", state.shape, names, step)
    )
    return site.build.unpack(site.build.emit(op, state))[: len(site.operands)]


@rule("if", "case")
def _conditional(site: Site) -> Results:
    branches, operands = [], []
    for region in site.operation.regions:
        captures = site.scope.captures([region])
        operands.append(site.build.pack(captures.values()))

        def root(scope: Scope, none: Values, _: Values, region: Region = region) -> Instruction:
            return scope.build.pack(scope.run(region, none))

        branches.append(_over_tuple(site, "branch", operands[-1].shape, list(captures), root))
    return site.build.unpack(site.build.emit(ops.Conditional(tuple(branches)), *site.arrays(1), *operands))


@rule("chlo.scan")
def _scan(site: Site) -> Results:
    """A loop whose state is (step, inputs..., outputs..., carries..., captures...)."""
    build, (body,), axis = site.build, site.regions(1), site.integer("dimension")
    operands, reverse = site.arrays(len(site.operands)), site.flag("is_reverse")
    inputs = operands[: (*site.ints("operandSegmentSizes"), 0)[0]]
    carries = operands[len(inputs) :]
    shapes = site.operation.result_types[: len(site.operation.result_types) - len(carries)]
    scanned = [each.shape for each in inputs] + shapes
    for shape in scanned:
        require_axes("dimension", [axis], shape)
    lengths = {shape.dimensions[axis] for shape in scanned} or {site.integer("scan_dim_size")}
    if len(lengths) != 1:
        raise VerifyError(f"its inputs and outputs must be equally long in dimension {axis}")
    (length,), outputs = lengths, [build.full(shape, 0) for shape in shapes]
    if not length:
        return outputs + carries

    def step(scope: Scope, state: Values, captured: Values) -> Instruction:
        inner, counter = scope.build, state[0]
        arrays, carried = state[1 : 1 + len(scanned)], state[1 + len(scanned) :]
        index = inner.subtract(length - 1, counter) if reverse else counter
        rows = [_row(inner, each, axis, index) for each in arrays[: len(inputs)]]
        results = scope.run(body, rows + carried)
        written = [_with_row(inner, x, axis, index, row) for x, row in zip(arrays[len(rows) :], results, strict=False)]
        return inner.pack([inner.add(counter, 1), *arrays[: len(rows)], *written, *results[len(shapes) :], *captured])

    captures = site.scope.captures([body])
    start = build.pack([build.constant(0, ElementType.S64), *inputs, *outputs, *carries, *captures.values()])
    test = build.computation("condition", [start.shape], lambda b, state: b.compare(b.element(state, 0), "LT", length))
    loop = build.emit(ops.While(test, _over_tuple(site, "body", start.shape, list(captures), step)), start)
    return build.unpack(loop)[1 + len(inputs) :][: len(outputs) + len(carries)]


def _row_window(x: Instruction, axis: int, index: Instruction) -> tuple[list[Instruction | int], list[int]]:
    starts: list[Instruction | int] = [0] * x.shape.rank
    sizes = list(x.shape.dimensions)
    starts[axis], sizes[axis] = index, 1
    return starts, sizes


def _row(build: Builder, x: Instruction, axis: int, index: Instruction) -> Instruction:
    starts, sizes = _row_window(x, axis, index)
    return build.reshape(build.dynamic_slice(x, starts, sizes), sizes[:axis] + sizes[axis + 1 :])


def _with_row(build: Builder, x: Instruction, axis: int, index: Instruction, row: Instruction) -> Instruction:
    starts, sizes = _row_window(x, axis, index)
    return build.dynamic_update_slice(x, build.reshape(row, sizes), starts)


@rule("custom_call")
def _custom_call(site: Site) -> Results:
    target, config = site.take("call_target_name", str), site.take("backend_config", str, "")
    config = site.take("mhlo.backend_config", str, config)
    functions = tuple(map(site.scope.program.function, site.take("called_computations", list, [])))
    side_effect, aliases = site.flag("has_side_effect"), site.take("output_operand_aliases", list, [])

    # Exported programs spell as custom calls the operations that StableHLO lacks.
    dialect, _, name = target.partition(".")
    if dialect in ("mhlo", "chlo") and (disguised := RULES.get(f"chlo.{name}") or RULES.get(f"stablehlo.{name}")):
        operation = replace(site.operation, name=f"stablehlo.{name}")
        return disguised(Site(site.take("mhlo.attributes", dict, {}).copy(), site.scope, operation, site.operands))
    if target == "stablehlo.dynamic_top_k":
        return site.emit(ops.TopK((*constant_ints(site.arrays(2)[1], "k"), -1)[0]), site.operands[:1])
    if target == "ApproxTopK" and len(functions) == 1:
        return _approximate_top_k(site, functions[0], config)
    return site.emit(ops.CustomCall(str(target), config, side_effect, functions, tuple(map(_alias, aliases))))


def _alias(record: object) -> tuple[tuple[int, ...], int, tuple[int, ...]]:
    if not isinstance(record, dict):
        raise VerifyError("output_operand_aliases must hold #stablehlo.output_operand_alias<...>")
    fields = Fields(dict(record))
    return (
        fields.ints("output_tuple_indices", ()),
        fields.integer("operand_index"),
        fields.ints("operand_tuple_indices", ()),
    )


def _approximate_top_k(site: Site, less: Computation, config: str) -> Results:
    """The exact answer is a fair approximation: sort, and keep as many as the result holds."""
    try:
        axis = Fields(AttributeParser(config, "").dictionary()).integer("reduction_dim")
    except ParseError:
        raise VerifyError("ApproxTopK needs a dictionary as its backend_config") from None
    build, results = site.build, site.operation.result_types
    ordered = build.unpack(build.emit(ops.Sort(axis, less, is_stable=True), *site.operands[: len(site.operands) // 2]))
    return [build.slice(x, [(0, n) for n in shape.dimensions]) for x, shape in zip(ordered, results, strict=False)]
