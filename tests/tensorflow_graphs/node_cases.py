"""Valid single nodes of the operations that `operation_cases.py` does not reach. `record_nodes.py` varies them.

A case is the operations, their inputs and their attributes. A tuple stands for random floats of that shape, a list for
int32, and a `State` for a variable. Attributes that the inputs imply, such as T, are left out.
"""

from typing import Any, NamedTuple

import numpy as np

i32, i64, f32 = np.int32, np.int64, np.float32
IMAGE, SEED, WHOLE = (1, 4, 4, 2), [3, -4], np.arange(32, dtype=i32).reshape(1, 4, 4, 2)
COMPLEX = np.exp(1j * np.arange(24)).reshape(2, 3, 4).astype(np.complex64)
DILATION = {"strides": [1, 1, 1, 1], "rates": [1, 1, 2, 1], "padding": "SAME"}
POOLING = [[1, 2, 2, 1], [1, 2, 1, 1]]


class State(NamedTuple):
    value: Any


CASES = [
    ("Acosh BesselI0e BesselI1e Inv OnesLike Rank Snapshot Ndtri", [f32([[1.5, 0.3, 1e-7], [1e-20, 1 - 1e-7, 1]])], {}),
    ("Add Div Mod NextAfter Zeta EluGrad SeluGrad InvGrad ApproximateEqual", [(2, 3), (2, 3)], {}),
    ("BitwiseAnd BitwiseOr Div Mod Pow", [[7, -7, 2], [2, 3, 1]], {}),
    ("Invert PopulationCount", [[7, -7, 0]], {}),
    ("AdjustContrastv2", [IMAGE, ()], {}),
    ("BatchMatMul", [(2, 3, 4), (2, 4, 2)], {}),
    ("BatchMatMulV3", [(2, 3, 4), (1, 4, 2)], {"Tout": f32}),
    ("BatchToSpace", [(4, 2, 2, 1), [[0, 1], [1, 0]]], {"block_size": 2}),
    ("SpaceToBatch", [(1, 3, 3, 1), [[0, 1], [1, 0]]], {"block_size": 2}),
    ("BiasAddV1", [(2, 3), (3,)], {}),
    ("Bitcast", [(2, 3)], {"type": np.uint16}),
    ("Cast", [f32([1.007, 1.99999, -70000.7, 1e-6, np.nan, np.inf])], {"DstT": "bfloat16", "Truncate": True}),
    ("Cast", [f32([1.0009, -1.99999, 65530, 1e-6, np.nan, np.inf])], {"DstT": np.float16, "Truncate": True}),
    ("Cast", [np.float64([1 + 1e-7, -2 + 1e-9, np.nan])], {"DstT": f32, "Truncate": True}),
    ("Cast", [np.float64([1.007, -1.99999])], {"DstT": "bfloat16", "Truncate": True}),
    ("Cast", [np.float16([1.007, -1.999])], {"DstT": "bfloat16", "Truncate": True}),
    ("Cast", [np.complex128([1 + 1e-7 + 1.99999999999j])], {"DstT": np.complex64, "Truncate": True}),
    ("Concat", [1, (2, 3), (2, 1)], {"N": 2}),
    ("ConjugateTranspose", [COMPLEX, [2, 0, 1]], {}),
    ("DenseBincount", [[[1, 3, 1], [0, 0, 2]], 4, (2, 3)], {}),
    ("Dilation2D", [IMAGE, (3, 2, 2)], DILATION),
    ("Dilation2D", [WHOLE, -np.ones((3, 3, 2), i32)], DILATION),
    ("Dilation2D", [WHOLE.astype(np.uint8), np.full((3, 3, 2), 40, np.uint8)], DILATION),
    ("EuclideanNorm", [(2, 3), [1]], {}),
    ("FFT FFT2D FFT3D IFFT IFFT2D IFFT3D", [COMPLEX], {}),
    ("IRFFT3D", [COMPLEX, [2, 3, 6]], {}),
    ("RFFT3D", [(2, 3, 4), [2, 3, 4]], {}),
    ("FakeQuantWithMinMaxVars", [f32([20, -20, 0.3]), f32(-6.4059205), f32(6.4059205)], {}),
    ("FakeQuantWithMinMaxVarsPerChannel", [(3, 2), f32([-1, 0.2]), f32([0.7, 2])], {}),
    ("FusedBatchNorm", [IMAGE, (2,), (2,), (2,), f32([1, 2])], {"is_training": False}),
    ("Gather", [(3, 2), [2, 0]], {}),
    ("InTopK", [(3, 4), [0, 3, 1]], {"k": 2}),
    ("LinSpace", [(), (), 4], {}),
    ("MatrixDiag MatrixDiagPart", [(2, 3)], {}),
    ("MatrixSetDiag", [(2, 3), (2,)], {}),
    ("MaxPoolV2", [IMAGE, *POOLING], {"padding": "SAME"}),
    ("Pad", [(2, 3), [[1, 0], [2, 1]]], {}),
    ("Range", [1, 7, 2], {}),
    ("ResizeArea", [np.where(WHOLE == 20, np.inf, 1).astype(f32), [2, 2]], {}),
    ("Ndtri", [np.float64([1e-300, 1e-17, 0.02, 0.03, 0, 1 - 1e-12])], {}),
    ("Reverse", [(2, 3), np.array([True, False])], {}),
    ("SegmentMax SegmentProd", [(4, 2), [0, 0, 2, 3]], {}),
    ("UnsortedSegmentMin UnsortedSegmentProd", [(4, 2), [2, 0, -1, 2], 3], {}),
    ("SoftmaxCrossEntropyWithLogits", [(2, 1), (1, 3)], {}),
    ("SparseToDense", [[[0, 1], [1, 0]], [2, 3], (2,), ()], {}),
    ("StatelessRandomNormal StatelessRandomUniform StatelessTruncatedNormal", [[5], SEED], {}),
    ("StatelessRandomUniformFullInt", [[3], SEED], {}),
    ("StatelessRandomUniformFullIntV2", [[3], np.uint64([7]), np.uint64([1, 2]), 1], {}),
    ("StatelessRandomUniformInt", [[5], SEED, -3, 9], {}),
    ("TensorScatterMin TensorScatterSub", [(4, 2), [[3], [1]], (2, 2)], {}),
    ("TensorStridedSliceUpdate", [(4, 3), [1], [4], [2], (2, 3)], {}),
    ("Unique", [[7, 5, 7]], {}),
    ("AssignAddVariableOp AssignSubVariableOp", [State((2, 3)), (2, 3)], {}),
    ("ResourceGather", [State((3, 2)), [2, 0]], {}),
    ("ResourceGatherNd", [State((3, 2)), [[2], [0]]], {}),
    ("ResourceScatterAdd ResourceScatterDiv ResourceScatterUpdate", [State((3, 2)), [2, 0], (2, 2)], {}),
    ("ResourceScatterNdAdd ResourceScatterNdUpdate", [State((3, 2)), [[2], [0]], (2, 2)], {}),
    ("ResourceStridedSliceAssign", [State((4, 3)), [1], [4], [2], (2, 3)], {}),
]
