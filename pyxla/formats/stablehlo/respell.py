"""A script that reads MLIR, as bytecode or text, on its standard input, and prints StableHLO text with static shapes.

Its argument is a JSON object with the dimensions of @main's arguments, by name. It imports nothing of pyxla, and
tells what went wrong by its exit status and the last line of its standard error.
"""

import json
import re
import sys
from typing import Any, NoReturn

WRONG_SIZES, MISSING_SIZES, STAYS_DYNAMIC = 10, 11, 12
DYNAMIC = re.compile(rb"tensor<[\dx]*+\?")


def main() -> None:
    from jaxlib.mlir import ir
    from jaxlib.mlir._mlir_libs import _jax_mlir_ext
    from jaxlib.mlir.dialects import chlo, mhlo, sdy, stablehlo

    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    with ir.Context() as context, ir.Location.unknown():
        context.append_dialect_registry(registry)
        context.load_all_available_dialects()
        for register in chlo.register_dialect, mhlo.register_mhlo_dialect, sdy.register_dialect:
            register(context)
        stablehlo.register_dialect(context)
        module = stablehlo.deserialize_portable_artifact(context, sys.stdin.buffer.read())
        text, inputs = _text(module), json.loads(sys.argv[1])
        if inputs or DYNAMIC.search(text):
            _size_arguments(module, inputs)
            text = _static_text(module)
        sys.stdout.buffer.write(text)


def _size_arguments(module: Any, inputs: dict[str, list[int]]) -> None:
    """Each argument gets its static type, and is converted back to the type that its readers expect."""
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import stablehlo

    symbols = ir.SymbolTable(module.operation)
    if "main" not in symbols:
        _fail(STAYS_DYNAMIC, "only a function @main can be given sizes")
    function = symbols["main"]
    block = function.regions[0].blocks[0]
    names = [_name(each, symbols) or f"arg{number}" for number, each in enumerate(block.arguments)]
    if len(set(names)) < len(names):
        names = [f"arg{number}" for number in range(len(names))]
    if unknown := [name for name in inputs if name not in names]:
        _fail(WRONG_SIZES, f"inputs names {unknown[0]!r}, but the arguments are {', '.join(names) or 'none'}")

    missing = {}
    for name, argument in zip(names, block.arguments, strict=True):
        declared = argument.type
        sizes = [None if size < 0 else size for size in getattr(declared, "shape", ())]
        spelled = f"({', '.join('?' if size is None else str(size) for size in sizes)}{',' * (len(sizes) == 1)})"
        given = inputs.get(name, sizes)
        if len(given) != len(sizes) or any(size not in (None, x) for size, x in zip(sizes, given, strict=True)):
            _fail(WRONG_SIZES, f"the argument {name!r} has the dimensions {spelled}, not {tuple(given)}")
        argument.set_location(ir.Location.name(name))
        if None in given:
            missing[name] = spelled
        elif None in sizes:
            argument.set_type(ir.RankedTensorType.get(given, declared.element_type))
            converted = stablehlo.ConvertOp(declared, argument, ip=ir.InsertionPoint.at_block_begin(block))
            argument.replace_all_uses_except(converted.result, converted.operation)
    if missing:
        wanted = ", ".join(f"{name!r}: {spelled}" for name, spelled in missing.items())
        _fail(MISSING_SIZES, f"pyxla needs static shapes, so give each ? its size: inputs={{{wanted}}}")
    results = ir.TypeAttr(function.attributes["function_type"]).value.results
    signature = ir.FunctionType.get([each.type for each in block.arguments], results)
    function.attributes["function_type"] = ir.TypeAttr.get(signature)


def _name(argument: Any, symbols: Any) -> str:
    """The @main of a polymorphic export only checks sizes. The names are on the function that it then calls."""
    if name := getattr(argument.location, "name_str", ""):
        return str(name)
    for use in argument.uses:
        if use.owner.operation.name == "func.call":
            callee = symbols[use.owner.attributes["callee"].value]
            return _name(callee.regions[0].blocks[0].arguments[use.operand_number], symbols)
    return ""


def _static_text(module: Any) -> bytes:
    """The module with its arguments' sizes carried through to every type."""
    try:
        return _refined_text(module)
    except RuntimeError as error:
        failure = str(error)
    # Sizes that break a constraint often break an operation too, which would hide the cause.
    _keep_only_assertions(module)
    try:
        _refined_text(module)
    except RuntimeError as error:
        if broken := re.search(r"Input shapes do not match.*?(?=[,. ]*Please see|$)", str(error), re.MULTILINE):
            _fail(WRONG_SIZES, broken[0])
    cause = failure.partition("error: ")[2].partition("\n")[0] or failure[:300]
    _fail(STAYS_DYNAMIC, f"pyxla needs static shapes, and the arguments' sizes do not settle them: {cause}")


def _refined_text(module: Any) -> bytes:
    from jaxlib import _jax
    from jaxlib.mlir import ir

    return _text(ir.Module.parse(_jax.mlir.refine_polymorphic_shapes(_text(module), enable_shardy=True)))


def _keep_only_assertions(module: Any) -> None:
    from jaxlib.mlir import ir

    function = ir.SymbolTable(module.operation)["main"]
    block = function.regions[0].blocks[0]
    for each in reversed(list(block.operations)):
        if "call_target_name" in each.attributes and each.attributes["call_target_name"].value == "shape_assertion":
            break
        each.operation.erase()
    ir.Operation.create("func.return", ip=ir.InsertionPoint(block))
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get([x.type for x in block.arguments], []))
    function.attributes["res_attrs"] = ir.ArrayAttr.get([])


def _text(module: Any) -> bytes:
    return bytes(module.operation.get_asm(enable_debug_info=True, binary=True))


def _fail(status: int, reason: str) -> NoReturn:
    print(" ".join(reason.split()), file=sys.stderr)
    sys.exit(status)


if __name__ == "__main__":
    main()
