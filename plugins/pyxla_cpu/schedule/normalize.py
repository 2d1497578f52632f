"""Chooses a nest's variables so that its indices are linear in them, and its loops are few and long.

`for i < 12: y[i] = x[i % 4 * 3 + i // 4]` is split into `for a < 3, b < 4: y[4 a + b] = x[3 b + a]`, and
`for a < 3, b < 4: y[4 a + b] = x[4 a + b]` is merged into `for i < 12: y[i] = x[i]`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from pyxla.provisional import Division, Index, Nest, Var, volume


def normalize(nest: Nest) -> Nest:
    while cut := _find_cut(nest):
        nest = _split(nest, *cut)
    if len(nest.reduced) > 1:
        nest = nest.rebound({}, nest.variables, by_stride(nest.reduced, nest.indices))
    return _merge(nest)


def by_stride(variables: Sequence[Var], indices: Sequence[Index]) -> list[Var]:
    """The variables, from the one that takes the longest strides through any of the indices to the shortest."""
    return sorted(variables, key=lambda each: -max((abs(index.terms.get(each, 0)) for index in indices), default=0))


def _find_cut(nest: Nest) -> tuple[Var, int] | None:
    """A variable that some division cuts evenly, as a reshape does, and the extent of the lower part."""
    own = {*nest.variables, *nest.reduced}
    divisions = (atom for index in nest.indices for atom in index.terms if isinstance(atom, Division))
    for division in divisions:
        for variable, coefficient in division.operand.terms.items():
            if isinstance(variable, Var) and variable in own and division.divisor % coefficient == 0:
                lower = division.divisor // abs(coefficient)
                if 1 < lower < variable.extent and variable.extent % lower == 0:
                    return variable, lower
    return None


def _split(nest: Nest, variable: Var, extent: int) -> Nest:
    upper, lower = Var(variable.extent // extent), Var(extent)

    def replaced(variables: tuple[Var, ...]) -> list[Var]:
        return [new for old in variables for new in ((upper, lower) if old is variable else (old,))]

    binding = {variable: Index.of(upper) * extent + Index.of(lower)}
    return nest.rebound(binding, replaced(nest.variables), replaced(nest.reduced))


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
        # Every index steps through the run as through its last variable, so that one can stand for all.
        joined = Var(volume(run))
        binding.update(dict.fromkeys(run, Index()))
        binding[run[-1]] = Index.of(joined)
        return joined

    variables, reduced = merged(nest.variables), merged(nest.reduced)
    return nest.rebound(binding, variables, reduced) if binding else nest
