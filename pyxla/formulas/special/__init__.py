"""Special functions that HLO has no opcode for, composed from its elementwise instructions.

Each takes a builder and floating-point arrays of one shape. Types narrower than f32 are computed in f32.
"""

from pyxla.formulas.special.bessel import bessel_i0e, bessel_i1e
from pyxla.formulas.special.error_function import erf_inv, erfc
from pyxla.formulas.special.gamma import digamma, lgamma, polygamma, zeta
from pyxla.formulas.special.neighbours import next_after

__all__ = ["bessel_i0e", "bessel_i1e", "digamma", "erf_inv", "erfc", "lgamma", "next_after", "polygamma", "zeta"]
