"""RNN, GRU and LSTM. The inputs of all the steps are one matmul, and a loop adds what depends on the state."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pyxla import UnsupportedError, VerifyError
from pyxla_onnx.rules.control import scan
from pyxla_onnx.rules.elementwise import ACTIVATIONS
from pyxla_onnx.site import Site, rule
from pyxla_onnx.weights import rearranged
from pyxla_tensors import slicing
from pyxla_tensors.indexing import gather
from pyxla_tensors.linear_algebra import matmul
from pyxla_tensors.tensor import Tensor, stack

Activation = Callable[[Tensor], Tensor]

_ACTIVATIONS = ACTIVATIONS | {
    "Affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": 1, "beta": 0}),
    "ScaledTanh": (lambda x, alpha, beta: (x * beta).apply("tanh") * alpha, {"alpha": 1, "beta": 1}),
}
_DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


def _activations(site: Site, directions: int) -> Iterator[Activation]:
    """Those of each direction in turn. Each takes the next of the alphas and betas, if it has such a parameter."""
    given = {name: iter(site.get(f"activation_{name}", ())) for name in ("alpha", "beta")}
    names = {name.lower(): each for name, each in _ACTIVATIONS.items()}
    for spelled in site.get("activations", None) or _DEFAULTS[site.op] * directions:
        if spelled.lower() not in names:
            raise UnsupportedError(f"there is no activation called {spelled!r}")
        function, defaults = names[spelled.lower()]
        yield functools.partial(function, **{key: next(given[key], each) for key, each in defaults.items()})


@dataclass(frozen=True)
class _Cell:
    """One direction of a layer. Each method takes a step's weighted input and the state, and gives the next state."""

    site: Site
    weights: Sequence[Tensor]  # [hidden, gate * hidden]; a GRU that resets first has its candidate's apart
    inner_bias: Tensor  # of a GRU's candidate, where the reset gate applies to it
    peepholes: Tensor | None
    activations: Sequence[Activation]

    def _activate(self, number: int, x: Tensor) -> Tensor:
        bound = self.site.get("clip", None)
        return self.activations[number](x if bound is None else x.clip(-bound, bound))

    def rnn(self, x: Tensor, h: Tensor) -> list[Tensor]:
        return [self._activate(0, x + matmul(h, self.weights[0]))]

    def gru(self, x: Tensor, h: Tensor) -> list[Tensor]:
        recurrent = _gates(matmul(h, self.weights[0]), h.shape[1])
        update, reset, candidate = _gates(x, h.shape[1])
        update, reset = self._activate(0, update + recurrent[0]), self._activate(0, reset + recurrent[1])
        if len(self.weights) == 1:
            candidate += reset * (recurrent[2] + self.inner_bias)
        else:
            candidate += matmul(reset * h, self.weights[1]) + self.inner_bias
        return [(1 - update) * self._activate(1, candidate) + update * h]

    def lstm(self, x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        peepholes = [] if self.peepholes is None else _gates(self.peepholes, h.shape[1])
        *gates, candidate = _gates(x + matmul(h, self.weights[0]), h.shape[1])

        def gate(number: int, cell: Tensor) -> Tensor:
            """Gates are in the order input, output, forget."""
            return self._activate(0, gates[number] + peepholes[number] * cell if peepholes else gates[number])

        admitted = gate(0, c)
        kept = 1 - admitted if self.site.get("input_forget") else gate(2, c)
        c = kept * c + admitted * self._activate(1, candidate)
        return [gate(1, c) * self.activations[2](c), c]


def _columns(weights: Tensor) -> Tensor:
    """ONNX has a row for each output. Vectors do better with a column."""
    return rearranged(weights.transpose((1, 0))).widened()


def _gates(x: Tensor, size: int) -> list[Tensor]:
    return slicing.split(x, x.rank - 1, [size] * (x.shape[-1] // size))


def _run(site: Site, cell: _Cell, xs: Tensor, state: list[Tensor], lengths: Tensor | None, back: bool) -> list[Tensor]:
    """The last state, and the output of each step. Beyond its length a sequence keeps its state, and gives zeros."""
    count, advance = xs.shape[0], {"RNN": cell.rnn, "GRU": cell.gru, "LSTM": cell.lstm}[site.op]

    def step(index: Tensor, old: list[Tensor]) -> list[Tensor]:
        time = count - 1 - index if back else index
        new: list[Tensor] = advance(gather(xs, time, 0), *old)  # type: ignore[operator]
        if lengths is None:
            return [*new, new[0]]
        is_live = time < lengths
        return [*map(is_live.where, new, old), is_live.where(new[0], 0)]

    last = scan(site, count, step, state, [back])
    return last if lengths is None else [*((lengths > 0).where(each, 0) for each in last[:-1]), last[-1]]


@rule("RNN GRU LSTM")
def _layer(site: Site, x: Tensor, w: Tensor, r: Tensor, *optional: Tensor | None) -> list[Tensor]:
    biases, lengths, first_h, first_c, peepholes = (*optional, *[None] * 5)[:5]
    directions = site.choose("direction", {"forward": [False], "reverse": [True], "bidirectional": [False, True]})
    batch_axis, (_, width, size) = 0 if site.get("layout", 0) else 1, r.shape
    if (r.shape[0], width) != (len(directions), size * {"RNN": 1, "GRU": 3, "LSTM": 4}[site.op]):
        raise VerifyError(f"the recurrent weights {r.instruction.shape} do not fit the layer")
    x = x.moveaxis(batch_axis, 1)
    firsts = [
        x.full(0, (len(directions), x.shape[1], size)) if each is None else each.moveaxis(batch_axis, 1)
        for each in ([first_h, first_c] if site.op == "LSTM" else [first_h])
    ]
    if lengths is not None:
        site.require((lengths >= 0) & (lengths <= x.shape[0]), "a sequence's length is out of range")
        is_full = lengths.value is not None and (lengths.value == x.shape[0]).all()
        lengths = None if is_full else lengths.expand_dims(1)

    activations, runs = _activations(site, len(directions)), []
    for d, back in enumerate(directions):
        outer, inner = _gates((x.full(0, [2 * width]) if biases is None else biases.take(d)).widened(), width)
        candidate = inner.slice(0, width - size, width)
        if site.op == "GRU":  # The candidate's share is added in the loop.
            inner = inner.pad([(0, -size)]).pad([(0, size)])
        functions = [each for _, each in zip(_DEFAULTS[site.op], activations, strict=False)]
        is_apart = site.op == "GRU" and not site.get("linear_before_reset")
        weights = list(map(_columns, slicing.split(r.take(d), 0, [2 * size, size] if is_apart else [width])))
        cell = _Cell(site, weights, candidate, peepholes and peepholes.take(d).widened(), functions)
        xs = matmul(x.widened(), _columns(w.take(d))) + (outer + inner)
        runs.append(_run(site, cell, xs, [each.take(d).widened() for each in firsts], lengths, back))
    *lasts, outputs = (stack(each).astype(x.dtype) for each in zip(*runs, strict=True))
    outputs = outputs.transpose((1, 0, 2, 3) if batch_axis else (2, 1, 0, 3))
    return [outputs, *(each.moveaxis(1, batch_axis) for each in lasts)]
