"""A program translated by pyxla-numpy: call `run(*arrays)`. First come XLA's rules, where those of NumPy differ."""

import base64
import math

import numpy as np


def constant(text, dtype, dimensions):
    return np.frombuffer(base64.b64decode(text), dtype).reshape(dimensions)


def divide(x, y):
    """Integers round toward zero, and dividing by zero gives all ones."""
    if x.dtype.kind == "f":
        return x / y
    return np.where(y == 0, ~np.zeros_like(x), (x - np.fmod(x, y)) // y)


def remainder(x, y):
    return np.fmod(x, y) if x.dtype.kind == "f" else np.where(y == 0, x, np.fmod(x, y))


def shift(function, kind, x, amount):
    """Shift `x` as a signed (`kind` is "i") or an unsigned integer. NumPy fills an over-long shift as XLA does."""
    bits, unsigned = f"{kind}{x.dtype.itemsize}", f"u{x.dtype.itemsize}"
    amount = np.minimum(amount.astype(unsigned), 8 * x.dtype.itemsize)
    return function(x.astype(bits), amount.astype(bits)).astype(x.dtype)


def erf(x):
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


def convert(x, dtype):
    """Casts from floats to integers saturate, and NaN gives zero."""
    if x.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    too_high = x >= float(limits.max + 1)
    inside = np.where(too_high | np.isnan(x), 0, np.maximum(x, float(limits.min))).astype(dtype)
    return np.where(too_high, np.array(limits.max, dtype), inside)


def broadcast(x, dimensions, placement):
    missing = [d for d in range(len(dimensions)) if d not in placement]
    return np.broadcast_to(np.expand_dims(np.transpose(x, np.argsort(placement)), missing), dimensions)


def pad(x, value, padding):
    sizes, inside, kept = [], [], []
    for size, (low, high, interior) in zip(x.shape, padding, strict=True):
        start, spread = max(low, 0), size + (size - 1) * interior
        sizes.append(start + spread + max(high, 0))
        inside.append(slice(start, start + spread, interior + 1))
        kept.append(slice(max(-low, 0), sizes[-1] + min(high, 0)))
    result = np.full(sizes, value)
    result[tuple(inside)] = x
    return result[tuple(kept)]


def window(x, sizes, starts):
    """A window that overhangs is moved back inside."""
    origin = [min(max(int(start), 0), whole - size) for start, whole, size in zip(starts, x.shape, sizes, strict=True)]
    return tuple(slice(start, start + size) for start, size in zip(origin, sizes, strict=True))


def update(x, part, starts):
    result = np.array(x)
    result[window(x, part.shape, starts)] = part
    return result


def reduce(function, axes, *operands):
    """Combine neighbours in rounds, so that `function` works on whole arrays and long sums stay accurate."""
    count = len(operands) // 2
    rows = []
    for x, initial in zip(operands[:count], operands[count:], strict=True):
        x = np.moveaxis(x, axes, range(len(axes)))
        x = x.reshape(-1, *x.shape[len(axes) :])
        rows.append(np.concatenate([np.full((1, *x.shape[1:]), initial), x]))
    while (length := len(rows[0])) > 1:
        even = length - length % 2
        pairs = function(*[x[0:even:2] for x in rows], *[x[1:even:2] for x in rows])
        rows = [
            np.concatenate([np.broadcast_to(pair, x[0:even:2].shape), x[even:]])
            for pair, x in zip(pairs if count > 1 else [pairs], rows, strict=True)
        ]
    return tuple(x[0] for x in rows) if count > 1 else rows[0][0]


def loop(condition, body, state):
    while condition(state):
        state = body(state)
    return state


def branch(functions, selector, *operands):
    """True picks the first function, and a number out of range the last."""
    number = int(not selector) if selector.dtype == bool else int(selector)
    number = number if 0 <= number < len(functions) else -1
    return functions[number](operands[number])


def leaves(value):
    """Fresh arrays, since a result must share memory with no argument, constant or other result."""
    if isinstance(value, tuple):
        return [leaf for element in value for leaf in leaves(element)]
    return [np.array(value, order="C")]
