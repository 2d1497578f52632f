"""The shapes that each operation takes, where its rule would not notice others.

A signature has a pattern for each of the first inputs. `BiasAdd` with the channels last would be "Sc c":

    a, b, ...   a dimension, the same wherever the letter is; r is also the first input's rank
    A, B, ...   any number of dimensions, likewise
    _ and *     one dimension, and any number, that are free
    0 to 9      a dimension of that size
    -           a scalar
    |           or
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

Dimensions = tuple[int, ...]
Bindings = Mapping[str, Dimensions]

_IMAGE, _VOLUME, _SLICE = "____", "_____", "n n n"
_BATCH_NORM = "____|_____"

_SIGNATURES = {
    # Elementwise
    "ApproximateEqual EluGrad LeakyReluGrad Relu6Grad ReluGrad SeluGrad SoftplusGrad SoftsignGrad": "S S",
    "InvGrad ReciprocalGrad RsqrtGrad SigmoidGrad SqrtGrad TanhGrad": "S S",
    "AssignAddVariableOp AssignSubVariableOp": "S S",
    "ClipByValue": "S S|- S|-",
    "Select": "* S S",
    "FakeQuantWithMinMaxVars": "* - -",
    "FakeQuantWithMinMaxVarsPerChannel": "*c c c",
    # Layers
    "BiasAdd BiasAddV1": "*__ _",
    "BiasAddGrad": "*__",
    "Softmax LogSoftmax": "*_",
    "SparseSoftmaxCrossEntropyWithLogits": "n_ n",
    "Conv2D": f"{_IMAGE} {_IMAGE}",
    "Conv3D": f"{_VOLUME} {_VOLUME}",
    "Conv2DBackpropInput DepthwiseConv2dNativeBackpropInput": f"2|4 {_IMAGE} {_IMAGE}",
    "Conv3DBackpropInputV2": f"5 {_VOLUME} {_VOLUME}",
    "Conv2DBackpropFilter DepthwiseConv2dNativeBackpropFilter": "n___ 4 n___",
    "Conv3DBackpropFilterV2": "n____ 5 n____",
    "DepthwiseConv2dNative": f"{_IMAGE} {_IMAGE}",
    "Dilation2D": "___c __c",
    "AvgPool ExtractImagePatches LRN MaxPool": _IMAGE,
    "AvgPool3D MaxPool3D": _VOLUME,
    "MaxPoolV2": f"{_IMAGE} 4 4",
    "AvgPoolGrad": f"4 {_IMAGE}",
    "AvgPool3DGrad": f"5 {_VOLUME}",
    "MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad": "* S S",
    "LRNGrad": "abcd abcd abcd",
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3": f"{_BATCH_NORM} c c c|0 c|0",
    "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3": "S S c c c",
    # Images
    "AdjustContrastv2": "*___ -",
    "ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor ResizeNearestNeighborGrad": f"{_IMAGE} 2",
    "ResizeBicubicGrad ResizeBilinearGrad": "n__c n__c",
    "ScaleAndTranslate": f"{_IMAGE} 2 2 2",
    "ScaleAndTranslateGrad": "n__c n__c 2 2",
    "ImageProjectiveTransformV2 ImageProjectiveTransformV3": "n___ n8|18 2 -",
    # Reductions and orderings
    "ArgMax ArgMin Cumprod Cumsum CumulativeLogsumexp TopKV2": "*_ -",
    "InTopK InTopKV2": "n_ n -",
    "LowerBound UpperBound": "n_ n_",
    "Bincount": "S - S|*0*",
    "DenseBincount": "-|n|nm - -|n|nm|*0*",
    "SegmentMax SegmentMean SegmentMin SegmentProd SegmentProdV2 SegmentSum SegmentSumV2": "n* n -",
    "UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum": "S* S -",
    # Linear algebra
    "MatMul": "__ __",
    "BatchMatMul": "B__ B__",
    "BatchMatMulV2 BatchMatMulV3": "*__ *__",
    "Cholesky LogMatrixDeterminant MatrixDeterminant MatrixInverse": "*nn",
    "MatrixSolve": "Bnn Bn_",
    "MatrixTriangularSolve": "*nn *n_",
    "Cross": "S3 S3",
    "Diag": "*_",
    "DiagPart": "SS",
    "MatrixBandPart": "*__ - -",
    "MatrixDiag MatrixDiagV2 MatrixDiagV3": "*_ -|1|2 - - -",
    "MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3": "*__ -|1|2 -",
    "MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3": "B__ B_|B__ -|1|2",
    "FFT IFFT IRFFT RFFT": "*_ 1",
    "FFT2D IFFT2D IRFFT2D RFFT2D": "*__ 2",
    "FFT3D IFFT3D IRFFT3D RFFT3D": "*___ 3",
    # Making and moving elements
    "Fill": "-|_ -|1",
    "LinSpace": "- - -",
    "Range": "-|1 -|1 -|1",
    "OneHot": "* - - -",
    "BroadcastArgs BroadcastGradientArgs ListDiff": "_ _",
    "BroadcastTo": "* _",
    "Reshape": "* -|_",
    "ConcatOffset": "- n n",
    "ConjugateTranspose Reverse Tile Transpose": "* r",
    "ReverseV2": "* _",
    "ReverseSequence": "* _",
    "Roll": "*_ -|n -|n",
    "Pad PadV2 MirrorPad MirrorPadGrad": "* r2 -",
    "BatchToSpace SpaceToBatch": f"{_IMAGE} 22",
    "BatchToSpaceND SpaceToBatchND": "* n n2",
    "DepthToSpace SpaceToDepth": _IMAGE,
    "Split": "- *",
    "SplitV": "* _ -|1",
    "Slice": "* r r",
    "StridedSlice ResourceStridedSliceAssign TensorStridedSliceUpdate": f"* {_SLICE}",
    "StridedSliceGrad": f"_ {_SLICE}",
    "InvertPermutation Unique": "_",
    "GatherV2": "*_ * -",
    "GatherNd ResourceGatherNd": "*_ *_",
    "ScatterNd": "*_ *_ _",
    "SparseToDense": "-|n|n_ _ -|n|1 -",
    " ".join(f"ResourceScatter{each}" for each in ("Add", "Div", "Max", "Min", "Mul", "Sub", "Update")): "_S I IS|-",
    # Random numbers
    "RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal": "_ - -",
    "StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg": "2",
    "StatelessRandomNormal StatelessRandomUniform StatelessTruncatedNormal": "_ 2",
    "StatelessRandomUniformFullInt StatelessRandomUniformInt": "_ 2 - -",
    "StatelessRandomNormalV2 StatelessRandomUniformV2 StatelessTruncatedNormalV2": "_ 1 _ -",
    "StatelessRandomUniformFullIntV2 StatelessRandomUniformIntV2": "_ 1 _ - - -",
}
# The inputs of each optimizer: variables, scalars and the gradient. A sparse one has its indices after the gradient.
_OPTIMIZERS = {
    "AdaMax": "vvv-----g",
    "Adadelta": "vvv---g",
    "Adagrad": "vv-g",
    "AdagradDA": "vvvg----",
    "AdagradV2": "vv--g",
    "Adam": "vvv------g",
    "AdamWithAmsgrad": "vvvv------g",
    "AddSign": "vv----g",
    "CenteredRMSProp": "vvvv----g",
    "Ftrl": "vvvg----",
    "FtrlV2": "vvvg-----",
    "GradientDescent": "v-g",
    "KerasMomentum": "vv-g-",
    "Momentum": "vv-g-",
    "PowerSign": "vv----g",
    "ProximalAdagrad": "vv---g",
    "ProximalGradientDescent": "v---g",
    "RMSProp": "vvv----g",
}
_BY_OP = {
    **{op: signature for ops, signature in _SIGNATURES.items() for op in ops.split()},
    **{f"ResourceApply{op}": " ".join(x).replace("v", "S").replace("g", "S") for op, x in _OPTIMIZERS.items()},
    **{
        f"ResourceSparseApply{op}": " ".join(x).replace("v", "nS").replace("g", "kS k") for op, x in _OPTIMIZERS.items()
    },
}


def misfit(op: str, shapes: Sequence[Dimensions | None]) -> str | None:
    """What is wrong with the shapes of a node's inputs, if anything. None stands for an input that has no shape."""
    if op not in _BY_OP or not shapes:
        return None
    ways: list[Bindings] = [{"r": (len(shapes[0] or ()),)}]
    for number, (pattern, shape) in enumerate(zip(_BY_OP[op].split(), shapes, strict=False)):
        if shape is None:
            continue
        choices = pattern.replace("-", "").split("|")
        if not (ways := [way for known in ways for choice in choices for way in _matches(choice, shape, known)]):
            others = ", ".join(str(list(each)) for each in shapes[:number] if each is not None)
            wanted = "must be a scalar, not" if pattern == "-" else "cannot have the shape"
            return f"input {number} {wanted} {list(shape)}" + (f", after {others}" if others and pattern != "-" else "")
    return None


def _matches(pattern: str, shape: Dimensions, known: Bindings) -> Iterator[Bindings]:
    """Each way in which a shape fits a pattern, with the letters that this binds."""
    if not pattern:
        if not shape:
            yield known
        return
    symbol = pattern[0]
    wanted = (int(symbol),) if symbol.isdigit() else known.get(symbol)
    for count in range(len(shape) + 1) if symbol == "*" or symbol.isupper() else range(1, min(len(shape), 1) + 1):
        if wanted in (None, shape[:count]):
            bound = {**known, symbol: shape[:count]} if symbol.isalpha() else known
            yield from _matches(pattern[1:], shape[count:], bound)
