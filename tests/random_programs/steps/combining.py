"""Steps that combine several elements into one."""

import math
from dataclasses import replace

import numpy as np

from pyxla.ir import Shape, ops
from random_programs.running import SMALL
from random_programs.scope import COMMON_TYPES, T
from random_programs.steps import scalar, shuffled, some, step


def random_fold(scope, x, count):
    """x, made fit for folding `count` elements; a function; its identity; and a bound on the result."""
    kind = x.shape.element_type
    if kind is T.PRED:
        return x, *scope.rng.choice([("or", False), ("and", True)]), 1
    if kind.is_complex or not count or scope.chance(0.6):
        x = scope.summable(x, count)
        return x, "add", 0, scope.bound(x) * max(count, 1)
    if kind.is_integer:
        return x, *scope.rng.choice([("maximum", int(np.iinfo(kind.dtype).min)), ("xor", 0)]), math.inf
    function, identity = scope.rng.choice([("maximum", -math.inf), ("minimum", math.inf)])
    return x, function, identity, scope.bound(x)


@step(8)
def reduce(scope, build, rng):
    x = scope.pick(1)
    dimensions = some(rng, range(x.shape.rank), 1) if scope.chance(0.5) else [rng.randrange(x.shape.rank)]
    x, function, identity, bound = random_fold(scope, x, math.prod(x.shape.dimensions[d] for d in dimensions))
    total = scope.bounded(build.reduce(x, identity, dimensions, function), bound)
    kept = [d for d in range(x.shape.rank) if d not in dimensions]
    if x.shape.element_type is T.PRED or scope.chance(0.6):
        return total
    # As a softmax does, use the totals beside what they were made from.
    small = scope.small(x)
    spread = build.broadcast(scope.small(total), x.shape.dimensions, kept)
    return [total] * scope.chance(0.3) + [scope.bounded(build.subtract(small, spread), 2 * SMALL)]


@step(2)
def argmax(scope, build, rng):
    x = scope.pick(1)
    x = scope.convert(x, T.F32)
    d = rng.randrange(x.shape.rank)

    def better(inner, a, i, b, j):
        tie = inner.and_(inner.compare(a, "EQ", b), inner.compare(i, "LT", j))
        first = inner.or_(inner.or_(inner.compare(a, "GT", b), inner.compare(a, "NE", a)), tie)
        return inner.pack([inner.select(first, a, b), inner.select(first, i, j)])

    initial = [scalar(build, x, -math.inf), build.constant(0, T.S32)]
    reducer = build.computation("argmax", [each.shape for each in initial] * 2, better)
    if x.shape.size:
        both = build.emit(ops.Reduce((d,), reducer), x, build.iota(x.shape.with_type(T.S32), d), *initial)
        largest = build.element(both, 0) if scope.chance(0.5) else build.reduce(x, -math.inf, [d], "maximum")
        return [scope.moved(largest, x)] * scope.chance(0.6) + [build.element(both, 1)]


def sliding(scope, extent, dilate):
    """A window dimension, each of whose positions holds at least one element unless `dilate`."""
    rng = scope.rng
    size = rng.randint(1, min(extent, 4))
    window = ops.WindowDimension(size, rng.choice([1, 1, 2, size]), rng.randrange(size), rng.randrange(size))
    if dilate and scope.chance(0.3):
        edges = {"padding_low": rng.randint(-(extent > 4), 3), "padding_high": rng.randint(-(extent > 4), 3)}
        window = replace(window, base_dilation=rng.randint(1, 2), window_dilation=rng.randint(1, 2), **edges)
    return window if window.positions(extent) else ops.WindowDimension(size)


def random_pooling(scope, x, dilate):
    pooled = some(scope.rng, range(x.shape.rank), 1)[:2]
    extents = enumerate(x.shape.dimensions)
    return tuple(sliding(scope, extent, dilate) if d in pooled else ops.WindowDimension() for d, extent in extents)


@step(3)
def reduce_window(scope, build, rng):
    x = scope.pick(1)
    if not x.shape.size:
        return None
    window = list(random_pooling(scope, x, dilate=True))
    d = rng.randrange(x.shape.rank)
    if (extent := x.shape.dimensions[d]) < 300 and scope.chance(0.3):  # a cumulative sum, as JAX writes it
        window = [ops.WindowDimension()] * x.shape.rank
        window[d] = ops.WindowDimension(extent, 1, *shuffled(rng, [extent - 1, 0]))
    x, function, identity, bound = random_fold(scope, x, math.prod(each.size for each in window))
    op = ops.ReduceWindow(build.reducer(function, x.shape.element_type), tuple(window))
    result = build.emit(op, x, scalar(build, x, identity))
    if math.isinf(identity):  # which a window in the padding keeps
        result = build.clamp(-bound, result, bound)
    return scope.bounded(result, bound)


@step(1)
def select_and_scatter(scope, build, rng):
    x = scope.convert(scope.pick(1), T.F32)
    if x.shape.size:
        window = random_pooling(scope, x, dilate=False)
        counts = [each.positions(extent) for each, extent in zip(window, x.shape.dimensions, strict=True)]
        source = scope.small(scope.like(x.shape.with_dimensions(counts)))
        greater = build.computation("ge", [Shape(T.F32)] * 2, lambda inner, a, b: inner.compare(a, "GE", b))
        op = ops.SelectAndScatter(greater, build.reducer("add", T.F32), window)
        return scope.bounded(build.emit(op, x, source, scalar(build, x, 0)), 16 * SMALL)


@step(1)
def sort(scope, build, rng):
    keys = scope.convert(scope.pick(1), rng.choice(COMMON_TYPES))
    arrays = [keys] + [scope.like(keys.shape.with_type(T.S32))] * scope.chance(0.5)
    direction = rng.choice(["LT", "GT"])
    scalars = [Shape(each.shape.element_type) for each in arrays for _ in range(2)]
    less = build.computation("less", scalars, lambda inner, a, b, *_: inner.compare(a, direction, b))
    if keys.shape.size < 5000:
        results = build.unpack(build.emit(ops.Sort(rng.randrange(keys.shape.rank), less, True), *arrays))
        return [scope.moved(new, old) for new, old in zip(results, arrays, strict=True)]


@step(7)
def dot(scope, build, rng):
    x = scope.pick(1)
    order = shuffled(rng, range(x.shape.rank))
    contracting = order[: rng.choice([0, 1, 1, 1, 1, 1, 1, 2])]
    batch = order[len(contracting) :][: rng.choice([0, 0, 0, 1, 2])]
    terms = math.prod(x.shape.dimensions[d] for d in contracting)
    x = scope.summable(scope.small(x), 2 * SMALL * terms)
    shared = [x.shape.dimensions[d] for d in contracting + batch]
    room = min(2 * scope.most_elements // max(math.prod(shared), x.shape.size // (terms or 1), 1), 200) + 1
    sizes = shared + rng.choice([[], *[[rng.randint(1, room)]] * 4, [rng.randint(1, room // 3 + 1), 3]])
    placement = shuffled(rng, range(len(sizes)))
    y = scope.small(scope.like(x.shape.with_dimensions(sizes[placement.index(d)] for d in range(len(sizes)))))
    sides = [(x, contracting, batch), (y, placement[: len(contracting)], placement[len(contracting) : len(shared)])]
    operands, contracted, batched = zip(*shuffled(rng, sides), strict=True)
    return scope.bounded(build.dot(*operands, contracted, batched), 2 * SMALL * SMALL * terms)


@step(4)
def convolution(scope, build, rng):
    x = scope.pick(rng.choice([3, 4, 4]))
    if not x.shape.size or x.shape.element_type not in (T.F32, T.F64):
        return None
    rank = x.shape.rank
    usual = [
        [0, rank - 1, *range(1, rank - 1)],
        [rank - 2, rank - 1, *range(rank - 2)],
        [0, rank - 1, *range(1, rank - 1)],
    ]
    image, kernel, output = usual if scope.chance(0.5) else [shuffled(rng, range(rank)) for _ in range(3)]
    batch, features, *extents = (x.shape.dimensions[d] for d in image)
    window = tuple(replace(sliding(scope, extent, dilate=True), reversal=scope.chance(0.1)) for extent in extents)
    by_feature = rng.choice([1, 1, 1, features if features < 70 else 1, math.gcd(features, 6)])
    by_batch = math.gcd(batch, 6) if by_feature == 1 and scope.chance(0.15) else 1
    outputs = by_feature * by_batch * rng.randint(1, min(2 * features // by_feature + 2, 40))
    sizes = [features // by_feature, outputs, *(each.size for each in window)]
    terms = math.prod(sizes) // outputs
    if terms * outputs > 4 * scope.most_elements + 500:
        return None
    x = scope.summable(scope.small(x), SMALL * terms)
    weights = scope.small(scope.like(x.shape.with_dimensions(sizes[kernel.index(d)] for d in range(rank))))
    labels = ops.ConvolutionDimensions(
        *(part for a, b, *rest in (image, kernel, output) for part in (a, b, tuple(rest)))
    )
    result = build.emit(ops.Convolution(labels, window, by_feature, by_batch), x, weights, shape=x.shape)
    return scope.bounded(result, SMALL * SMALL * terms)
