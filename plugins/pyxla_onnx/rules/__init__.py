"""The meaning of ONNX's operators, by family. Importing a family registers its rules.

An operator that is not here, such as Attention or the losses, runs as the body that the standard gives it.
"""

from pyxla_onnx.rules import (  # noqa: F401
    casts,
    control,
    convolution,
    elementwise,
    indexing,
    linear_algebra,
    microsoft,
    movement,
    normalization,
    pooling,
    quantization,
    random,
    recurrent,
    reductions,
    resizing,
    sampling,
    sequences,
    signal,
)
