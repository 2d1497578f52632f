"""What passes may assume of an operation. A class declares its traits as its bases, and nobody lists it again."""

from pyxla.ir.op import Op


class Storage(Op):
    """It only names or passes on storage, and so takes no code."""


class Fusible(Op):
    """Its operands are arrays, and a kernel can compute it by its rule in `pyxla.loops`."""


class Pointwise(Fusible):
    """An element of the result depends only on the operands' elements at the same index."""


class Movement(Fusible):
    """Each element of the result is a copy of one of an operand's, so it can move any type as mere bits."""


class View(Movement):
    """All come from the first operand, at an affine function of their position."""


class Reducing(Fusible):
    """Each element of the result combines many terms."""


class Contraction(Reducing):
    """A sum of products. The operands keep their own element types, and the result's is the accumulator's."""


class Update(Fusible):
    """The result is its first operands with some elements replaced, which is done in place."""
