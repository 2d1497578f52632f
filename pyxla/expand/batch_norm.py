"""Batch normalization, as reductions and elementwise instructions."""

from __future__ import annotations

from pyxla.expand.flatten_tuples import nest
from pyxla.ir import Builder, ElementType, Instruction, ops


def expand_batch_norm(build: Builder, instruction: Instruction) -> Instruction:
    """The rule. Types narrower than f32 are computed in f32."""
    op, dtype = instruction.op, instruction.operands[0].shape.element_type
    assert isinstance(op, (ops.BatchNormInference, ops.BatchNormTraining, ops.BatchNormGrad))
    x, scale, *rest = (
        build.convert(each, dtype if dtype.bits >= 32 else ElementType.F32) for each in instruction.operands
    )
    others = [d for d in range(x.shape.rank) if d != op.feature_index]
    count = float(x.shape.size // max(scale.shape.size, 1))

    def spread(per_feature: Instruction) -> Instruction:
        return build.broadcast(per_feature, x.shape.dimensions, [op.feature_index])

    def total(array: Instruction) -> Instruction:
        return build.reduce(array, 0, others)

    if isinstance(op, ops.BatchNormTraining):
        mean = build.divide(total(x), count)
        centred = build.subtract(x, spread(mean))
        variance = build.divide(total(build.multiply(centred, centred)), count)
    else:
        mean, variance = rest[:2] if isinstance(op, ops.BatchNormGrad) else rest[1:]
        centred = build.subtract(x, spread(mean))
    inverse_deviation = build.apply("rsqrt", build.add(variance, op.epsilon))
    normalized = build.multiply(centred, spread(inverse_deviation))

    if isinstance(op, ops.BatchNormGrad):
        gradient = rest[2]
        of_scale, of_offset = total(build.multiply(gradient, normalized)), total(gradient)
        through_variance = build.multiply(normalized, spread(build.divide(of_scale, count)))
        through_statistics = build.add(spread(build.divide(of_offset, count)), through_variance)
        factor = spread(build.multiply(scale, inverse_deviation))
        results = [build.multiply(build.subtract(gradient, through_statistics), factor), of_scale, of_offset]
    else:
        results = [build.add(build.multiply(normalized, spread(scale)), spread(rest[0])), mean, variance]
    return nest(build, (build.convert(each, dtype) for each in results), instruction.shape)
