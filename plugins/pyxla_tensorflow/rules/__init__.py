"""The meaning of each of TensorFlow's operations, by family. Importing a family registers its rules."""

from pyxla_tensorflow.rules import (  # noqa: F401
    activations,
    arithmetic,
    control,
    convolution,
    images,
    indexing,
    linear_algebra,
    movement,
    normalization,
    padded,
    random,
    reductions,
    slicing,
    tensor_lists,
    variables,
)
