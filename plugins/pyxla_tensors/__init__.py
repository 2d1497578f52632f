"""What the readers of TensorFlow and ONNX share: NumPy-like operations on a tracer's instructions.

    tensor.py          `Tensor`, with broadcasting operators, and the values that are known while loading
    affine.py          indices of which only a difference is known
    indexing.py        gathers, scatters and cumulative reductions
    slicing.py         strided slices, splits and tiles
    windows.py         padding, pooling and patches
    resampling.py      resizing, as weighted sums of pixels
    normalization.py   softmax, and normalizing by mean and variance
    linear_algebra.py  einsum and LU

It is written on pyxla's public interface, but is itself provisional: any release may change it.
"""
