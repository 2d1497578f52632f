"""The table of operations on TensorFlow's resources. A lowering's module is imported when it is first used."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from pyxla.plugin import Access, ResourceCall, ResourceKind, ResourceOp, Update

if TYPE_CHECKING:
    from pyxla.plugin import Tracer

VARIABLE, STACK, TENSOR_ARRAY = ResourceKind("Variable"), ResourceKind("Stack"), ResourceKind("TensorArray")

_OPTIMIZERS = """
    AdaMax Adadelta Adagrad AdagradDA AdagradV2 Adam AdamWithAmsgrad AddSign CenteredRMSProp Ftrl FtrlV2 GradientDescent
    KerasMomentum Momentum PowerSign ProximalAdagrad ProximalGradientDescent RMSProp
"""
SPARSE_OPTIMIZERS = """
    Adadelta Adagrad AdagradDA AdagradV2 CenteredRMSProp Ftrl FtrlV2 KerasMomentum Momentum ProximalAdagrad
    ProximalGradientDescent RMSProp
"""
_SCATTERS = "Add Div Max Min Mul Sub Update NdAdd NdMax NdMin NdSub NdUpdate"

_TABLE = [
    (VARIABLE, Access.READ, "ReadVariableOp ResourceGather ResourceGatherNd VarIsInitializedOp VariableShape"),
    (VARIABLE, Access.WRITE, "AssignVariableOp"),
    (VARIABLE, Access.MODIFY, "AssignAddVariableOp AssignSubVariableOp ResourceStridedSliceAssign RngReadAndSkip"),
    (VARIABLE, Access.MODIFY, " ".join(f"ResourceScatter{each}" for each in _SCATTERS.split())),
    (VARIABLE, Access.MODIFY, " ".join(f"ResourceApply{each}" for each in _OPTIMIZERS.split())),
    (VARIABLE, Access.MODIFY, " ".join(f"ResourceSparseApply{each}" for each in SPARSE_OPTIMIZERS.split())),
    (STACK, Access.READ, "StackCloseV2"),
    (STACK, Access.WRITE, "StackV2"),
    (STACK, Access.MODIFY, "StackPopV2 StackPushV2"),
    (TENSOR_ARRAY, Access.READ, "TensorArrayCloseV3 TensorArrayConcatV3 TensorArrayGatherV3 TensorArrayGradV3"),
    (TENSOR_ARRAY, Access.READ, "TensorArrayReadV3 TensorArraySizeV3"),
    (TENSOR_ARRAY, Access.WRITE, "TensorArrayScatterV3 TensorArraySplitV3 TensorArrayV3 TensorArrayWriteV3"),
]
_OUTPUTS = {
    "TensorArrayV3": ("handle", "flow"),
    "TensorArrayGradV3": ("grad_handle", "flow_out"),
    "TensorArrayConcatV3": ("value", "lengths"),
}


def table() -> list[ResourceOp]:
    return [
        ResourceOp(name, access, kind, functools.partial(_lower, name), _OUTPUTS.get(name, ()))
        for kind, access, names in _TABLE
        for name in names.split()
    ]


def _lower(name: str, build: Tracer, call: ResourceCall) -> Update:
    from pyxla_tensorflow.resources import optimizers, stacks_and_arrays, variables  # noqa: F401 (they fill the table)
    from pyxla_tensorflow.resources.lowering import lower

    return lower(name, build, call)
