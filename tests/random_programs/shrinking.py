"""Making a failing module small."""

from dataclasses import replace

from pyxla.donation import donate
from pyxla.ir import Builder, Literal, ops, rewrite


def shrink(module, fails):
    """A module that still `fails`, and from which no single cut keeps it failing."""
    position, misses = 0, 0
    while misses < len(cuts := list(possible_cuts(module))):
        candidate = cuts[position % len(cuts)]()
        if size(candidate) < size(module) and fails(candidate):
            module, misses = candidate, 0
        else:
            position, misses = position + 1, misses + 1
    return module


def size(module):
    instructions = [each for computation in module.computations for each in computation.instructions]
    return sum(1 + len(each.operands) for each in instructions) + len(module.aliases)


def possible_cuts(module):
    """Functions that each give a simpler module; the boldest come first."""
    entry = module.entry
    arrays = [each for each in entry.instructions if each.operands and each.shape.is_array]
    yield lambda: replace(module, aliases=())
    for each in arrays:
        yield lambda each=each: with_entry(module, [each])
    results = list(entry.root.operands) if isinstance(entry.root.op, ops.Tuple) else [entry.root]
    for i in range(len(results) if len(results) > 1 else 0):
        yield lambda i=i: with_entry(module, results[:i] + results[i + 1 :])
    for each in reversed(arrays):
        yield lambda each=each: with_entry(module, results, given=each)
    counting = {
        each.op.condition
        for body in module.computations
        for each in body.instructions
        if isinstance(each.op, ops.While)
    }
    for computation in set(module.computations) - counting:
        for each in reversed(computation.instructions):
            # Scalars stay, since a loop might not end without them.
            if each.operands and each.shape.rank:
                yield lambda each=each: bypass(module, each)


def with_entry(module, results, given=None):
    """The module that returns `results`, takes `given` as a parameter, and has no unused parameter."""
    needed = set(results)
    for each in reversed(module.entry.instructions):
        if each in needed and each is not given:
            needed.update(each.operands)
    was_donated = {module.entry.parameters[alias.parameter] for alias in module.aliases}
    build, copies, donated = Builder(module.name), {}, []
    for each in filter(needed.__contains__, module.entry.instructions):
        if each is given or isinstance(each.op, ops.Parameter):
            copies[each] = build.parameter(each.shape)
            donated += [copies[each].op.number] * (each in was_donated)
        else:
            copies[each] = build.append(each.with_operands(tuple(copies[operand] for operand in each.operands)))
    roots = [copies[each] for each in results]
    return donate(build.module(roots[0] if len(roots) == 1 else build.pack(roots)), donated)


def bypass(module, victim):
    """The module with an operand of the same shape, or else zeros, in the place of `victim`."""

    def rule(build, instruction):
        if instruction is not victim:
            return None
        same = [each for each in victim.operands if each.shape == victim.shape]
        return same[0] if same else build.full(victim.shape, build.constant(Literal(victim.shape.with_dimensions(()))))

    return rewrite(module, rule)
