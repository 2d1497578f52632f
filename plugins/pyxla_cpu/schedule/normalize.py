"""Chooses a nest's variables so that its indices are linear in them, and its loops are few and long."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from pyxla.loops.index import Division, Index, Var
from pyxla.loops.nest import Nest


def normalize(nest: Nest) -> Nest:
    while cut := _find_cut(nest):
        nest = _split(nest, *cut)
    if nest.fold and len(nest.fold.variables) > 1:
        indices = nest.indices
        by_stride = sorted(nest.fold.variables, key=lambda v: -max(abs(index.terms.get(v, 0)) for index in indices))
        nest = nest.rebound({}, nest.variables, by_stride)
    return _merge(nest)


def _folded(nest: Nest) -> tuple[Var, ...]:
    return nest.fold.variables if nest.fold else ()


def _find_cut(nest: Nest) -> tuple[Var, int] | None:
    """A variable that some division cuts evenly, as a reshape does, and the extent of the lower part."""
    own = {*nest.variables, *_folded(nest)}
    for index in nest.indices:
        for atom in index.terms:
            if isinstance(atom, Division):
                for variable, coefficient in atom.operand.terms.items():
                    if isinstance(variable, Var) and variable in own and atom.divisor % coefficient == 0:
                        lower = atom.divisor // abs(coefficient)
                        if 1 < lower < variable.extent and variable.extent % lower == 0:
                            return variable, lower
    return None


def _split(nest: Nest, variable: Var, extent: int) -> Nest:
    upper, lower = Var(variable.extent // extent), Var(extent)

    def replaced(variables: tuple[Var, ...]) -> list[Var]:
        return [new for old in variables for new in ((upper, lower) if old is variable else (old,))]

    binding = {variable: Index.of(upper) * extent + Index.of(lower)}
    return nest.rebound(binding, replaced(nest.variables), replaced(_folded(nest)))


def in_step(outer: Var, inner: Var, indices: Sequence[Index]) -> bool:
    """Whether every index steps through the two variables as through one."""
    return all(index.terms.get(outer, 0) == index.terms.get(inner, 0) * inner.extent for index in indices)


def _merge(nest: Nest) -> Nest:
    """Neighbouring variables become one where they can."""
    binding: dict[Var, Index] = {}

    def merged(variables: tuple[Var, ...]) -> list[Var]:
        runs = [[variable] for variable in variables[:1]]
        for outer, inner in pairwise(variables):
            if in_step(outer, inner, nest.indices):
                runs[-1].append(inner)
            else:
                runs.append([inner])
        return [run[0] if len(run) == 1 else whole(run) for run in runs]

    def whole(run: list[Var]) -> Var:
        extent = 1
        for variable in run:
            extent *= variable.extent
            binding[variable] = Index()
        binding[run[-1]] = Index.of(joined := Var(extent))
        return joined

    variables, folded = merged(nest.variables), merged(_folded(nest))
    return nest.rebound(binding, variables, folded) if binding else nest
