"""The steps by which a random computation grows."""

STEPS = {}
"""Each kind of step, with its weight. A step gives a new value, several, or None if it does not apply."""


def step(weight):
    def register(function):
        STEPS[function] = weight
        return function

    return register


def grow(scope, count):
    for function in scope.rng.choices(list(scope.weights), list(scope.weights.values()), k=count):
        made = function(scope, scope.build, scope.rng) or []
        made = made if isinstance(made, list) else [made]
        scope.values += [each for each in made if each.shape.size <= 2 * scope.most_elements]


def some(rng, items, least=0):
    return sorted(rng.sample(list(items), rng.randint(least, len(items))))


def shuffled(rng, items):
    return rng.sample(list(items), len(items))


def scalar(build, like, value):
    return build.constant(value, like.shape.element_type)
