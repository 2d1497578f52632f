"""Tuples, tokens, calls, loops and branches. What a region captures joins the tuple that its computation takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from pyxla.errors import ParseError, VerifyError
from pyxla.formats.stablehlo.attributes import AttributeParser
from pyxla.formats.stablehlo.scope import Scope
from pyxla.formats.stablehlo.site import RULES, Fields, Results, Site, constant_ints, rule
from pyxla.formats.stablehlo.syntax import Region
from pyxla.ir import Computation, ElementType, Instruction, Shape, ops, require
from pyxla.ir.limits import MAX_RANK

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


def _branch(site: Site, region: Region) -> tuple[Computation, Instruction]:
    """The region's computation, and its operand: the tuple of what it captures."""
    captures = site.scope.captures([region])
    operand = site.build.pack(captures.values())

    def root(scope: Scope, arguments: Values, _: Values) -> Instruction:
        return scope.build.pack(scope.run(region, arguments))

    return _over_tuple(site, "branch", operand.shape, list(captures), root), operand


@rule("if", "case")
def _conditional(site: Site) -> Results:
    branches = dict(_branch(site, region) for region in site.operation.regions)
    return site.build.unpack(site.build.emit(ops.Conditional(tuple(branches)), *site.arrays(1), *branches.values()))


@rule("chlo.scan")
def _scan(site: Site) -> Results:
    """What the body captures becomes more carries. HLO's scan needs an input for its length, so one may be made up."""
    (body,) = site.regions(1)
    axis, operands, results = site.integer("dimension"), site.arrays(len(site.operands)), site.operation.result_types
    count = next(iter(site.ints("operandSegmentSizes")), 0)  # of the inputs; the other operands are carries
    if not 0 <= count <= len(operands) or not 0 <= axis < MAX_RANK:
        raise VerifyError("its dimension or operandSegmentSizes is out of range")
    captures, scope = site.scope.captures([body]), site.scope.nested("scan")
    stand_in = []
    if not count:
        if has_outputs := len(results) > len(operands):
            require.axes("dimension", [axis], results[0])
        length = results[0].dimensions[axis] if has_outputs else site.integer("scan_dim_size")
        stand_in = [site.build.full(Shape(ElementType.PRED, (*[1] * axis, length)), False)]
        scope.build.parameter(Shape(ElementType.PRED, (1,) * axis))
    arguments = [scope.build.parameter(each.shape, each.name) for each in body.arguments]
    captured = [scope.build.parameter(each.shape, name) for name, each in captures.items()]
    scope.values.update(zip(captures, captured, strict=True))
    function = scope.build.finish(scope.build.pack(scope.run(body, arguments) + captured))
    op = ops.Scan(axis, len(operands) - count + len(captures), function, site.flag("is_reverse"))
    scanned = site.build.unpack(site.build.emit(op, *stand_in, *operands, *captures.values()))
    return scanned[: len(scanned) - len(captures)]


@rule("custom_call")
def _custom_call(site: Site) -> Results:
    target, config = site.take("call_target_name", str), site.take("backend_config", str, "")
    config = site.take("mhlo.backend_config", str, config)
    functions = tuple(map(site.scope.program.function, site.take("called_computations", list, [])))
    side_effect, aliases = site.flag("has_side_effect"), site.take("output_operand_aliases", list, [])

    # Exported programs spell as custom calls the operations that StableHLO lacks.
    dialect, _, name = target.partition(".")
    if dialect in ("mhlo", "chlo") and (disguised := RULES.get(f"chlo.{name}") or RULES.get(f"stablehlo.{name}")):
        site.unread.update(site.take("mhlo.attributes", dict, {}))
        return disguised(replace(site, operation=replace(site.operation, name=f"stablehlo.{name}")))
    if target == "stablehlo.dynamic_top_k":
        x, k = site.arrays(2)
        require.compatible("k", k.shape, Shape(k.shape.element_type))
        return site.emit(ops.TopK(constant_ints(k, "k")[0]), [x])
    if target == "ApproxTopK" and len(functions) == 1:
        return _approximate_top_k(site, functions[0], config)
    site.unread.clear()  # A vendor's own attributes are for its target, which pyxla plans without knowing.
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
