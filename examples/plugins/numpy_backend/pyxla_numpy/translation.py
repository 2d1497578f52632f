"""From a lowered module to Python: one function a computation, and one line an instruction.

Only numbers and generated names go into the source, so nothing in a model file can become code.
"""

import base64
import itertools
from collections.abc import Iterator
from pathlib import Path

from pyxla import Module, Shape, UnsupportedError
from pyxla.plugin import Computation, Instruction, ops

_PRELUDE = Path(__file__).with_name("prelude.py").read_text(encoding="utf-8")
_SAME_IN_NUMPY = "abs add cbrt ceil cosh floor log maximum minimum multiply sinh sqrt subtract tan tanh"
_FUNCTIONS = {name: f"np.{name}({{}})" for name in _SAME_IN_NUMPY.split()} | {
    "and": "np.bitwise_and({})",
    "atan2": "np.arctan2({})",
    "cosine": "np.cos({})",
    "divide": "divide({})",
    "erf": "erf({})",
    "exponential": "np.exp({})",
    "exponential-minus-one": "np.expm1({})",
    "log-plus-one": "np.log1p({})",
    "logistic": "1 / (1 + np.exp(-{}))",
    "negate": "np.negative({})",
    "not": "np.invert({})",
    "or": "np.bitwise_or({})",
    "remainder": "remainder({})",
    "round-nearest-even": "np.rint({})",
    "rsqrt": "1 / np.sqrt({})",
    "shift-left": "shift(np.left_shift, 'u', {})",
    "shift-right-arithmetic": "shift(np.right_shift, 'i', {})",
    "shift-right-logical": "shift(np.right_shift, 'u', {})",
    "sine": "np.sin({})",
    "xor": "np.bitwise_xor({})",
}
_COMPARISONS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}

Names = dict[Computation | Instruction, str]


def translate(module: Module) -> str:
    """The source of a Python module whose `run` takes the parameters' leaves and gives the result's."""
    names: Names = {computation: f"f{number}" for number, computation in enumerate(module.computations)}
    constants, functions = [], []
    for computation in module.computations:
        lines = []
        for each in computation.instructions:
            names[each] = f"v{len(names)}"
            if isinstance(each.op, ops.Constant) and each.op.literal is not None:
                text = base64.b64encode(each.op.literal.view().tobytes()).decode()
                constants.append(f"{names[each]} = constant({text!r}, {_dtype(each)}, {each.shape.dimensions})\n")
            elif not isinstance(each.op, ops.Parameter):
                lines.append(f"    {names[each]} = {_expression(each, names)}\n")
        heading = f"def {names[computation]}({', '.join(names[each] for each in computation.parameters)}):\n"
        functions.append(f"{heading}{''.join(lines)}    return {names[computation.root]}\n")
    numbers = itertools.count()
    arguments = ", ".join(_nested(each.shape, numbers) for each in module.entry.parameters)
    run = f"@np.errstate(all='ignore')\ndef run(*arrays):\n    return leaves({names[module.entry]}({arguments}))\n"
    return "\n\n".join([_PRELUDE, "".join(constants), *functions, run])


def _expression(instruction: Instruction, names: Names) -> str:
    operands = [names[each] for each in instruction.operands]
    listed, dimensions = ", ".join(operands), instruction.shape.dimensions
    x, y, *_ = *operands, "", ""
    match instruction.op:
        case ops.Elementwise("power") if instruction.shape.element_type.is_float:
            return f"np.power({listed})"
        case ops.Elementwise(function) if function in _FUNCTIONS:
            return _FUNCTIONS[function].format(listed)
        case ops.Compare(direction):
            return f"{x} {_COMPARISONS[direction]} {y}"
        case ops.Select():
            return f"np.where({listed})"
        case ops.Convert():
            return f"convert({x}, {_dtype(instruction)})"
        case ops.BitcastConvert() | ops.Bitcast():
            return f"np.ravel({x}).view({_dtype(instruction)}).reshape({dimensions})"
        case ops.Iota(axis):
            return f"broadcast(np.arange({dimensions[axis]}).astype({_dtype(instruction)}), {dimensions}, ({axis},))"
        case ops.Reshape():
            return f"{x}.reshape({dimensions})"
        case ops.Broadcast(placement):
            return f"broadcast({x}, {dimensions}, {placement})"
        case ops.Transpose(permutation):
            return f"{x}.transpose({permutation})"
        case ops.Reverse(axes):
            return f"np.flip({x}, {axes})"
        case ops.Slice(ranges):
            return f"{x}[{''.join(f'{start}:{limit}:{stride}, ' for start, limit, stride in ranges)}...]"
        case ops.Concatenate(axis):
            return f"np.concatenate([{listed}], {axis})"
        case ops.Pad(padding):
            return f"pad({listed}, {[tuple(each) for each in padding]})"
        case ops.DynamicSlice(sizes):
            return f"{x}[window({x}, {sizes}, [{', '.join(operands[1:])}])]"
        case ops.DynamicUpdateSlice():
            return f"update({x}, {y}, [{', '.join(operands[2:])}])"
        case ops.Reduce(axes, reducer):
            return f"reduce({names[reducer]}, {axes}, {listed})"
        case ops.Dot() as dot:
            left, right, result = _subscripts(dot, *(each.shape.rank for each in instruction.operands))
            return f"np.einsum({x}, {left}, {y}, {right}, {result}, dtype={_dtype(instruction)}, optimize=True)"
        case ops.Fusion(function=function):
            return f"{names[function]}({listed})"
        case ops.Copy() | ops.ReducePrecision() | ops.OptimizationBarrier():  # NumPy rounds every step anyway
            return x
        case ops.CustomCall("AllocateBuffer"):
            return f"np.empty({dimensions}, {_dtype(instruction)})"
        case ops.Tuple():
            return f"({''.join(f'{each}, ' for each in operands)})"
        case ops.GetTupleElement(index):
            return f"{x}[{index}]"
        case ops.While(condition, body):
            return f"loop({names[condition]}, {names[body]}, {x})"
        case ops.Conditional(branches):
            return f"branch([{', '.join(names[each] for each in branches)}], {listed})"
    raise UnsupportedError(f"{instruction.place}: the numpy backend has no translation of {instruction.opcode}")


def _subscripts(dot: ops.Dot, left_rank: int, right_rank: int) -> tuple[list[int], list[int], list[int]]:
    """einsum's labels for both operands and for the result, whose batch dimensions come first."""
    shared = dict(zip(dot.rhs_batch + dot.rhs_contracting, dot.lhs_batch + dot.lhs_contracting, strict=True))
    left, right = list(range(left_rank)), [shared.get(axis, left_rank + axis) for axis in range(right_rank)]
    return left, right, [*dot.lhs_batch, *(label for label in left + right if label not in shared.values())]


def _dtype(instruction: Instruction) -> str:
    dtype = instruction.shape.element_type.dtype
    if dtype.type.__module__ != "numpy":
        raise UnsupportedError(f"{instruction.place}: NumPy has no {instruction.shape.element_type}")
    return repr(dtype.name)


def _nested(shape: Shape, numbers: Iterator[int]) -> str:
    if shape.is_tuple:
        return f"({''.join(f'{_nested(each, numbers)}, ' for each in shape.elements)})"
    return f"arrays[{next(numbers)}]"
