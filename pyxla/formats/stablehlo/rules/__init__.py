"""One rule for each operation of StableHLO, CHLO and Shardy. Importing a file enters its rules in `site.RULES`."""

from pyxla.formats.stablehlo.rules import collectives, contractions, control, elementwise, folds, movement, numerical

__all__ = ["collectives", "contractions", "control", "elementwise", "folds", "movement", "numerical"]
