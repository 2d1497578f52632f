"""The value of an index, by the definition of each atom and without any simplification."""

import numpy as np

from pyxla.loops.index import Clamped, Derived, Quotient, extents


def grid(variables):
    """For each variable, an array of its value at every point."""
    return dict(zip(variables, np.indices(extents(variables)), strict=True))


def evaluate(index, values):
    """`values` has an array for each variable and computed atom."""

    def of_atom(atom):
        if not isinstance(atom, Derived):
            return values[atom]
        operand = evaluate(atom.operand, values)
        if isinstance(atom, Clamped):
            return np.clip(operand, atom.low, atom.high)
        assert np.all(operand >= 0), "C divides as Python does only where nothing is negative"
        return operand // atom.divisor if isinstance(atom, Quotient) else operand % atom.divisor

    return sum((of_atom(atom) * coefficient for atom, coefficient in index.terms.items()), np.array(index.constant))
