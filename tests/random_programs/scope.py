"""The values from which a random computation is built.

Results are compared exactly, though backends may reorder sums and fuse multiplications. That works because every float
holds a whole number, and a scope knows a bound on each: before a step could round, its operands are made small again.
"""

import math

import ml_dtypes

from pyxla.ir import ElementType, Shape
from random_programs.running import SMALL

T = ElementType
COMMON_TYPES = [T.F32] * 8 + [T.S32] * 3 + [T.F64] * 2
ALL_TYPES = [*COMMON_TYPES, T.PRED, T.S8, T.U8, T.S16, T.U16, T.U32, T.S64, T.U64, T.F16, T.BF16, T.C64]
EDGY_SIZES = [1, 2, 3, *range(1, 10), 12, 13, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 100, 127, 128, 129, 257]


def exact_limit(kind):
    """Up to here the type holds every whole number. Integers wrap, which is as exact."""
    return 2 ** (ml_dtypes.finfo(kind.dtype).nmant + 1) if kind.is_float or kind.is_complex else math.inf


class Scope:
    def __init__(self, build, rng, most_elements, types, weights, depth=0):
        self.build, self.rng, self.most_elements, self.types, self.depth = build, rng, most_elements, types, depth
        self.weights = weights  # of each kind of step
        self.values = []
        self._bounds = {}

    def inner(self, build, values):
        """The scope of a loop body or a branch, whose arguments are all small."""
        scope = Scope(build, self.rng, self.most_elements, self.types, self.weights, self.depth + 1)
        scope.values = [scope.bounded(each, SMALL) for each in values]
        return scope

    def chance(self, probability):
        return self.rng.random() < probability

    # Bounds

    def bound(self, x):
        return 1 if x.shape.element_type is T.PRED else self._bounds.get(x, math.inf)

    def bounded(self, x, bound):
        """Note that no element of x exceeds `bound` in magnitude, unless its type has made it wrap."""
        wraps = x.shape.element_type.is_integer and bound > SMALL
        self._bounds[x] = math.inf if wraps else bound
        return x

    def moved(self, x, *sources):
        """Note that the elements of x come from `sources`."""
        return self.bounded(x, max(map(self.bound, sources)))

    def small(self, x):
        """x if it is small, or else a small value that depends on each of its elements."""
        if self.bound(x) <= SMALL:
            return x
        build, kind = self.build, x.shape.element_type
        if kind.is_complex:
            parts = [self.small(build.apply(part, x)) for part in ("real", "imag")]
            return self.bounded(build.apply("complex", *parts), SMALL)
        whole = build.convert(x, T.S32) if kind.is_float else x
        low_bits = build.and_(whole, 7) if kind.is_unsigned else build.subtract(build.and_(whole, 15), 8)
        return self.bounded(build.convert(low_bits, kind), SMALL)

    def summable(self, x, count):
        """x in a form of which `count` elements add up exactly."""
        if x.shape.element_type is T.PRED:
            return self.convert(x, T.S32)
        if self.bound(x) * count > exact_limit(x.shape.element_type):
            x = self.small(x)
        for wider in (T.F32, T.F64):
            if SMALL * count > exact_limit(x.shape.element_type):
                x = self.convert(x, wider)
        return x

    def convert(self, x, kind):
        if x.shape.element_type is kind:
            return x
        if x.shape.element_type.is_complex:
            x = self.moved(self.build.apply(self.rng.choice(["real", "imag"]), x), x)
        if self.bound(x) > min(exact_limit(kind), 2**30) and not kind.is_integer:
            x = self.small(x)
        converted = self.build.convert(x, kind)
        return converted if kind.is_unsigned else self.moved(converted, x)

    # Finding values

    def dimensions(self, rank=None):
        rank = self.rng.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5]) if rank is None else rank
        sizes = []
        for remaining in range(rank, 0, -1):
            room = max(self.most_elements // math.prod(sizes), 1)
            largest = room ** (1.5 / (remaining + 0.5))
            if remaining == 1 and self.chance(0.6):
                size = self.rng.randint((room + 1) // 2, room)
                sizes.append(size // 16 * 16 if size > 16 and self.chance(0.4) else size)  # tasks need divisors
            else:
                sizes.append(self.rng.choice([size for size in EDGY_SIZES if size <= largest]))
        self.rng.shuffle(sizes)
        return tuple(sizes)

    def parameter(self, shape):
        self.values.insert(0, self.bounded(self.build.parameter(shape), SMALL))
        return self.values[0]

    def pick(self, least_rank=0):
        """Mostly the latest value, which makes chains; otherwise any, which makes values with several users."""
        x = self.values[-1] if self.chance(0.6) else self.rng.choice(self.values)
        return x if x.shape.rank >= least_rank else self.like(Shape(x.shape.element_type, self.dimensions(least_rank)))

    def like(self, shape):
        """A value of that shape."""
        build, rng, dimensions = self.build, self.rng, shape.dimensions
        if (fitting := [each for each in self.values if each.shape.dimensions == dimensions]) and self.chance(0.7):
            return self.convert(rng.choice(fitting), shape.element_type)
        if dimensions and self.chance(0.25):
            kept = sorted(rng.sample(range(shape.rank), rng.randrange(shape.rank)))
            x = self.like(shape.with_dimensions(dimensions[d] for d in kept))
            return self.moved(build.broadcast(x, dimensions, kept), x)
        if not self.depth and self.chance(0.6):
            return self.parameter(shape)
        x = rng.choice(self.values)
        if not x.shape.size or (dimensions and self.chance(0.1)):
            ramp = (
                build.iota(shape.with_type(T.S32), rng.randrange(shape.rank))
                if dimensions
                else build.constant(3, T.S32)
            )
            return self.convert(ramp, shape.element_type)
        repeats = max(-(-shape.size // x.shape.size), 1)
        flat = build.reshape(x, (x.shape.size,))
        if repeats > 1:
            flat = build.reshape(build.broadcast(flat, (repeats, x.shape.size), [1]), (repeats * x.shape.size,))
        start = rng.choice([0, rng.randint(0, flat.shape.size - shape.size)])
        part = build.reshape(build.slice(flat, [(start, start + shape.size)]), dimensions)
        return self.convert(self.moved(part, x), shape.element_type)

    def indices(self, dimensions, limit, kind=T.S32):
        """Indices that depend on data. Most are below `limit`, and a few are outside on either side."""
        build = self.build
        x = self.like(Shape(T.S32, dimensions))
        if dimensions:
            x = build.add(x, build.multiply(build.iota(x.shape, 0), 5))
        spread = build.remainder(build.and_(build.multiply(x, 7919), 2**30 - 1), limit + 3)
        return build.convert(build.subtract(spread, 1), kind)
