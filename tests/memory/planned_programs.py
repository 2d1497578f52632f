"""Kernels named as the simulator wants them, and seeded random programs made of them."""

import random
from dataclasses import replace

import numpy as np

from pyxla.ir import Alias, Builder, ElementType, Shape, ops

S32, S64 = ElementType.S32, ElementType.S64
SHAPES = [Shape(S32, (4,)), Shape(S32, (16,)), Shape(S32, (40,)), Shape(S64, (20,)), Shape(S32, (100,))]


def fusion(build, name, body, *operands, kind="kLoop"):
    function = build.computation("fused", [each.shape for each in operands], body)
    return build.emit(ops.Fusion(kind, function), *operands, name=name)


def mix(build, x, y):
    return fusion(build, "pointwise_2", lambda b, x, y: b.add(b.multiply(x, 3), b.add(y, 1)), x, y)


def mix_reversed(build, x, y):
    return fusion(build, "pointwise_1", lambda b, x, y: b.subtract(b.multiply(x, 5), b.reverse(y, [0])), x, y)


def mix_twice(build, x, y):
    return build.unpack(fusion(build, "pointwise_2", lambda b, x, y: b.pack([b.add(x, y), b.multiply(y, 7)]), x, y))


def reverse(build, x):
    return build.emit(ops.Reverse((0,)), x)


def resize(build, x, shape):
    def body(b, x):
        weights = b.iota(x.shape)
        total = b.convert(b.reduce(b.multiply(x, b.add(weights, 1)), 0, [0]), shape.element_type)
        return b.add(b.iota(shape), total)

    return fusion(build, "resize", body, x, kind="kInput")


def update(build, x, y, start=1):
    def body(b, x, y):
        return b.dynamic_update_slice(x, b.add(b.slice(y, [(0, 2)]), 11), [start])

    return fusion(build, "in_place", body, x, y)


def pick(build, x, count):
    def body(b, x):
        return b.remainder(b.and_(b.convert(b.reduce(x, 0, [0]), S32), 1023), count)

    return fusion(build, "pick", body, x, kind="kInput")


def repeat(build, count, body, state):
    """The state after `count` rounds of `body(build, *state)`."""

    def step(b, i, *state):
        return [fusion(b, "pointwise_1", lambda b, i: b.add(i, 1), i), *body(b, *state)]

    start = [build.constant(0, S32), *state]
    return build.while_loop(lambda b, i, *_: b.compare(i, "LT", count), step, start)[1:]


def module_of(body, shapes, donated=None):
    """`body(build, *parameters)` as a module; `donated` maps parameters to results."""
    build = Builder()
    module = build.module(build.pack(body(build, *[build.parameter(shape) for shape in shapes])))
    return replace(module, aliases=tuple(Alias(p, (), (r,)) for p, r in (donated or {}).items()))


def arguments_for(module, seed=0):
    generator = np.random.default_rng(seed)
    shapes = [each.shape for each in module.entry.parameters]
    return [generator.integers(-99, 99, shape.dimensions).astype(shape.element_type.dtype) for shape in shapes]


class RandomProgram:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.shapes = self.random.sample(SHAPES, self.random.randint(1, 3))

    def module(self):
        parameters, results = self.some_shapes(), self.some_shapes()
        module = module_of(lambda b, *values: self.block(b, values, results, 0), parameters)
        pairs = [(p, r) for p, one in enumerate(parameters) for r, other in enumerate(results) if one == other]
        donated = {}
        for p, r in self.random.sample(pairs, self.random.randint(0, len(pairs))):
            if r not in donated.values():
                donated[p] = r
        return replace(module, aliases=tuple(Alias(p, (), (r,)) for p, r in donated.items()))

    def some_shapes(self):
        return self.random.choices(self.shapes, k=self.random.randint(1, 4))

    def find(self, build, values, shape):
        alike = [each for each in values if each.shape == shape]
        if not alike:
            return resize(build, self.random.choice(values), shape)
        return self.random.choice(alike[-2:] if self.random.random() < 0.5 else alike)

    def block(self, build, parameters, shapes, depth):
        values = list(parameters)
        for _ in range(self.random.randint(0, 8 - 2 * depth)):
            values += self.step(build, values, depth)
        results = [self.find(build, values, shape) for shape in shapes]
        for i, (shape, parameter) in enumerate(zip(shapes, parameters, strict=False)):
            if depth and shape == parameter.shape and self.random.random() < 0.25:
                results[i] = parameter
        return results

    def step(self, build, values, depth):
        x = self.find(build, values, self.random.choice(values).shape)
        y = self.find(build, values, x.shape)
        kinds = ["mix", "reversed", "twice", "reverse", "resize", "update", "update", "bitcast", "constant"]
        match self.random.choice(kinds + ["loop", "loop", "branch", "branch", "call"] * (depth < 3)):
            case "mix":
                return [mix(build, x, y)]
            case "reversed":
                return [mix_reversed(build, x, y)]
            case "twice":
                return mix_twice(build, x, y)
            case "reverse":
                return [reverse(build, x)]
            case "resize":
                return [resize(build, x, self.random.choice(SHAPES))]
            case "update":
                return [update(build, x, y, self.random.randrange(3))]
            case "bitcast":
                return [build.emit(ops.Bitcast(), x, shape=x.shape)]
            case "constant":
                return [build.constant(np.arange(x.shape.size), x.shape.element_type)]
            case kind:
                return self.nested(build, kind, values, x, depth)

    def nested(self, build, kind, values, x, depth):
        operands = [self.find(build, values, shape) for shape in self.some_shapes()]
        shapes = [each.shape for each in operands]

        def inner(b, *parameters):
            return self.block(b, parameters, shapes, depth + 1)

        if kind == "loop":
            return repeat(build, self.random.randint(0, 3), inner, operands)
        if kind == "branch":
            count = self.random.randint(1, 3)
            return build.conditional(pick(build, x, count), [inner] * count, operands)
        call = ops.Call(build.computation("callee", shapes, lambda b, *parameters: b.pack(inner(b, *parameters))))
        return build.unpack(build.emit(call, *build.unpack(build.emit(call, *operands))))
