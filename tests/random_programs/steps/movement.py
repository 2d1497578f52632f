"""Steps that move elements."""

import math

from pyxla.ir import Shape, ops
from random_programs.running import SMALL
from random_programs.scope import T
from random_programs.steps import scalar, shuffled, some, step


@step(7)
def reshape(scope, build, rng):
    x = scope.pick()
    factors = []
    for size in x.shape.dimensions:
        primes = []
        for prime in (2, 2, 2, 2, 2, 3, 3, 5, 7, 11, 13):
            if size and size % prime == 0:
                size //= prime
                primes.append(prime)
        factors += shuffled(rng, [*primes, size])
    factors = shuffled(rng, factors) if scope.chance(0.3) else factors
    cuts = sorted(rng.choices(range(len(factors) + 1), k=rng.randint(0, 3)))
    sizes = [math.prod(factors[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    return scope.moved(build.reshape(x, sizes), x)


@step(6)
def transpose(scope, build, rng):
    x = scope.pick(2)
    return scope.moved(build.transpose(x, shuffled(rng, range(x.shape.rank))), x)


@step(3)
def reverse(scope, build, rng):
    x = scope.pick(1)
    return scope.moved(build.reverse(x, some(rng, range(x.shape.rank), 1)), x)


@step(5)
def slice_(scope, build, rng):
    x = scope.pick(1)
    ranges = [(0, size) for size in x.shape.dimensions]
    for d in some(rng, range(x.shape.rank), 1):
        size = x.shape.dimensions[d]
        start, limit = rng.randint(0, size // 3), size - rng.randint(0, size // 3)
        ranges[d] = (start, start if scope.chance(0.01) else limit, rng.choice([1, 1, 1, 2, 3]))
    return scope.moved(build.slice(x, ranges), x)


@step(4)
def pad(scope, build, rng):
    x = scope.pick(1)
    padding = [(0, 0)] * x.shape.rank
    for d in some(rng, range(x.shape.rank), 1)[-2:]:
        least = -min(x.shape.dimensions[d] // 3, 2)
        padding[d] = (rng.randint(least, 3), rng.randint(least, 3), rng.choice([0, 0, 0, 0, 1, 2]))
    value = scope.like(Shape(x.shape.element_type)) if scope.chance(0.5) else scope.bounded(scalar(build, x, 0), 0)
    return scope.moved(build.pad(x, value, padding), x, value)


@step(4)
def concatenate(scope, build, rng):
    x = scope.pick(1)
    d, parts = rng.randrange(x.shape.rank), [x]
    for _ in range(rng.choice([1, 1, 2, 4])):
        sizes = list(x.shape.dimensions)
        sizes[d] = rng.choice([sizes[d], 1, rng.randint(1, sizes[d] + 1)])
        parts.append(scope.like(x.shape.with_dimensions(sizes)))
    return scope.moved(build.concatenate(shuffled(rng, parts), d), *parts)


@step(2)
def fields(scope, build, rng):
    """Takes short rows apart and puts them together again, as code on records of a few quantities does."""
    x = scope.pick(1)
    d = x.shape.rank - 1
    if 0 < (count := x.shape.dimensions[d]) <= 8:
        parts = [build.slice_along(x, d, start, start + 1) for start in rng.choices(range(count), k=count)]
        return scope.moved(build.concatenate(parts, d), x)
    if x.shape.size:
        return scope.like(x.shape.with_dimensions([max(x.shape.size // 64, 1) * 16, rng.randint(2, 5)][-d - 1 :]))


@step(4)
def broadcast(scope, build, rng):
    x = scope.pick()
    if x.shape.rank < 5:
        d, sizes = rng.randint(0, x.shape.rank), list(x.shape.dimensions)
        sizes.insert(d, rng.randint(1, min(2 + scope.most_elements // (x.shape.size + 1), 70)))
        return scope.moved(build.broadcast(x, sizes, [each for each in range(len(sizes)) if each != d]), x)


def random_window(scope, dimensions):
    """Sizes and starts."""
    sizes = [min(scope.rng.choice([1, size, size, scope.rng.randint(1, size + 1)]), size) for size in dimensions]
    free = [whole - size for whole, size in zip(dimensions, sizes, strict=True)]
    return sizes, [scope.indices((), room) if room or scope.chance(0.1) else 0 for room in free]


@step(3)
def dynamic_slice(scope, build, rng):
    x = scope.pick(1)
    sizes, starts = random_window(scope, x.shape.dimensions)
    return scope.moved(build.dynamic_slice(x, starts, sizes), x)


@step(5)
def dynamic_update_slice(scope, build, rng):
    x = scope.pick(1)
    sizes, starts = random_window(scope, x.shape.dimensions)
    if scope.chance(0.4):  # An update that reads the array is the hard case for updating in place.
        origin = starts if scope.chance(0.5) else [scope.indices((), size) for size in x.shape.dimensions]
        part = build.dynamic_slice(x, origin, sizes)
        update = scope.moved(build.reverse(part, some(rng, range(x.shape.rank))), x)
    else:
        update = scope.small(scope.like(x.shape.with_dimensions(sizes)))
    return scope.moved(build.dynamic_update_slice(x, update, starts), x, update)


def random_gather(scope, rng, x):
    """A gather from x, and its indices."""
    whole = x.shape.dimensions
    indexed = shuffled(rng, some(rng, range(len(whole)), 1))
    batching = [d for d in range(len(whole)) if d not in indexed and scope.chance(0.25)]
    sizes = [
        rng.choice([1, 1, rng.randint(1, n)] if d in indexed else [n, n, rng.randint(1, n)])
        for d, n in enumerate(whole)
    ]
    sizes = [1 if d in batching else size for d, size in enumerate(sizes)]
    collapsed = [d for d, size in enumerate(sizes) if size == 1 and d not in batching and scope.chance(0.8)]
    room = max(scope.most_elements // math.prod(sizes + [whole[d] for d in batching]), 1)
    counts = rng.choice([[], [rng.randint(1, room)], [rng.randint(1, room)], [rng.randint(1, room // 3 + 1), 3]])
    outer = [whole[d] for d in batching] + counts
    kind = rng.choice([T.S32, T.S32, T.S32, T.S64, T.U32])
    entries = [scope.indices(tuple(outer), whole[d] - sizes[d], kind) for d in indexed]
    indices, vector = entries[0], len(outer)
    if len(entries) > 1 or scope.chance(0.7):
        vector = rng.choice([vector, rng.randint(0, vector)])
        columns = [scope.build.reshape(each, [*outer[:vector], 1, *outer[vector:]]) for each in entries]
        indices = scope.build.concatenate(columns, vector)
    window_rank = len(whole) - len(collapsed) - len(batching)
    offsets = sorted(rng.sample(range(window_rank + len(outer)), window_rank))
    partners = tuple(d + (d >= vector) for d in range(len(batching)))
    fields = tuple(offsets), tuple(collapsed), tuple(indexed), vector, tuple(sizes), tuple(batching), partners
    return ops.Gather(*fields), indices


@step(4)
def gather(scope, build, rng):
    x = scope.pick(1)
    if x.shape.size:
        op, indices = random_gather(scope, rng, x)
        return scope.moved(build.emit(op, x, indices), x)


@step(4)
def scatter(scope, build, rng):
    x = scope.pick(1)
    if not x.shape.size:
        return None
    op, indices = random_gather(scope, rng, x)
    count = 2 * (indices.shape.size + 1)
    x = scope.summable(scope.small(x), count)
    kind = x.shape.element_type
    function = "add" if kind.is_complex else rng.choice(["add", "add", "maximum", "minimum"])
    updates = scope.small(scope.like(op.infer([x.shape, indices.shape], x.shape)))
    windows = op.offset_dims, op.collapsed_slice_dims, op.start_index_map, op.index_vector_dim
    combiner = build.reducer(function, kind)
    # Of updates to one place, the last counts. Which of two overlapping windows is the last is not defined.
    if all(op.slice_sizes[d] == 1 for d in op.start_index_map) and scope.chance(0.4):
        combiner = build.computation("assign", [Shape(kind)] * 2, lambda inner, old, new: new)
    inverse = ops.Scatter(combiner, *windows, op.operand_batching_dims, op.indices_batching_dims)
    return scope.bounded(build.emit(inverse, x, indices, updates), SMALL * count)
