"""Loops and branches."""

from pyxla.ir import Shape
from random_programs.running import SMALL
from random_programs.scope import T
from random_programs.steps import grow, step


def random_function(scope, build, arguments, shapes):
    """Small values of those shapes: new ones, and also arguments that stay, swap places or appear twice."""
    inner = scope.inner(build, arguments)
    grow(inner, scope.rng.randint(0, 5))
    results = []
    for shape in shapes:
        fitting = [each for each in inner.values if each.shape == shape]
        unused = [each for each in fitting if each not in arguments and each not in results]
        if unused and scope.chance(0.8):
            results.append(unused[-1])
        else:
            results.append(scope.rng.choice(fitting) if fitting and scope.chance(0.6) else inner.like(shape))
    return [inner.small(each) for each in results]


def random_state(scope):
    state = [scope.small(scope.pick()) for _ in range(scope.rng.randint(1, 3))]
    return state + [scope.small(scope.like(state[0].shape))] * scope.chance(0.4)


@step(4)
def loop(scope, build, rng):
    if scope.depth > 1:
        return None
    state, trips = random_state(scope), rng.choice([0, 1, 2, 3, 3, 5, 7])
    limit = build.constant(trips, T.S32) if scope.chance(0.5) else scope.indices((), trips)

    def body(inner, i, limit, *values):
        results = random_function(scope, inner, [i, *values], [each.shape for each in values])
        if values[0].shape.rank and values[0].shape.size and scope.chance(0.4):  # one row a step, as a scan writes
            starts = [i] + [0] * (values[0].shape.rank - 1)
            row = inner.dynamic_slice(results[0], starts, (1, *values[0].shape.dimensions[1:]))
            results[0] = inner.dynamic_update_slice(values[0], row, starts)
        return [inner.add(i, 1), limit, *results]

    start = [build.constant(0, T.S32), limit, *state]
    results = build.while_loop(lambda inner, i, limit, *_: inner.compare(i, "LT", limit), body, start)
    return [scope.bounded(each, SMALL) for each in results[2:]]


@step(2)
def scan(scope, build, rng):
    """Writes some or all of the rows of a fresh array, forwards or backwards."""
    carry, rows = scope.small(scope.pick()), rng.randint(2, 5)
    trips, backwards = rows + rng.choice([0, 0, -1, 1]), scope.chance(0.4)
    if scope.depth > 1 or not carry.shape.size:
        return None

    def body(inner, i, carry, outputs):
        (carry,) = random_function(scope, inner, [i, carry], [carry.shape])
        starts = [inner.subtract(rows - 1, i) if backwards else i] + [0] * carry.shape.rank
        row = inner.reshape(carry, (1, *carry.shape.dimensions))
        return [inner.add(i, 1), carry, inner.dynamic_update_slice(outputs, row, starts)]

    start = [
        build.constant(0, T.S32),
        carry,
        build.full(carry.shape.with_dimensions((rows, *carry.shape.dimensions)), 1),
    ]
    results = build.while_loop(lambda inner, i, *_: inner.compare(i, "LT", trips), body, start)
    return [scope.bounded(each, SMALL) for each in results[1:]]


@step(2)
def branch(scope, build, rng):
    if scope.depth > 1:
        return None
    operands, count = random_state(scope), rng.choice([2, 2, 3])
    shapes = [each.shape for each in rng.choices(operands, k=rng.randint(1, 2))]
    selector = scope.like(Shape(T.PRED)) if count == 2 and scope.chance(0.6) else scope.indices((), count - 1)
    branches = [lambda inner, *values: random_function(scope, inner, values, shapes)] * count
    return [scope.bounded(each, SMALL) for each in build.conditional(selector, branches, operands)]
