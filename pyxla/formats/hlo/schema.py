"""The parts of XLA's hlo.proto and xla_data.proto that pyxla reads and writes."""

from __future__ import annotations

from pyxla.ir import shape_proto
from pyxla.protobuf import Fields, Schema

_INTS = "repeated int64"


def _numbered(kind: str, **numbers: int) -> dict[str, tuple[int, str]]:
    return {name: (number, kind) for name, number in numbers.items()}


def _enum(names: str) -> dict[str, int]:
    return {name: number for number, name in enumerate(names.split())}


_MESSAGES: dict[str, Fields] = {
    **shape_proto.MESSAGES,
    "HloModuleProto": {
        "name": (1, "string"),
        "entry_computation_name": (2, "string"),
        "computations": (3, "repeated HloComputationProto"),
        "host_program_shape": (4, "ProgramShapeProto"),
        "entry_computation_id": (6, "int64"),
        "schedule": (7, "HloScheduleProto"),
        "input_output_alias": (8, "Aliases"),
        "stack_frame_index": (17, "StackFrameIndexProto"),
        "buffer_donor": (18, "Donors"),
        "frontend_attributes": (19, "FrontendAttributes"),
        "payloads": (22, "repeated bytes"),
    },
    "HloComputationProto": {
        "name": (1, "string"),
        "instructions": (2, "repeated HloInstructionProto"),
        "program_shape": (4, "ProgramShapeProto"),
        **_numbered("int64", id=5, root_id=6),
        "is_fusion_computation": (7, "bool"),
        "execution_thread": (8, "string"),
        "backend_config": (9, "bytes"),
    },
    "HloInstructionProto": {
        **_numbered("string", name=1, opcode=2, fusion_kind=11, custom_call_target=28, comparison_direction=63),
        **_numbered("string", comparison_type=72, async_execution_thread=79, comparison_order=102),
        **_numbered("bytes", outfeed_config=22, infeed_config=27, backend_config=43),
        **_numbered("int64", parameter_number=9, tuple_index=13, feature_index=25, channel_id=26, id=35),
        **_numbered("int64", feature_group_count=50, batch_group_count=58, delta=66, k=81, num_carries=95),
        **_numbered("int32", exponent_bits=18, mantissa_bits=19),
        **_numbered(_INTS, dimensions=14, dynamic_slice_sizes=20, fft_length=32, gather_slice_sizes=34),
        **_numbered(_INTS, operand_ids=36, control_predecessor_ids=37, called_computation_ids=38),
        **_numbered("bool", is_host_transfer=47, constrain_layout=56, is_stable=60, custom_call_has_side_effect=65),
        **_numbered("bool", indices_are_sorted=67, unique_indices=69, use_global_device_ids=71, largest=85),
        **_numbered("bool", is_composite=89, is_reverse=94, has_dynamic_root=100),
        **_numbered("ShapeProto", shape=3, outfeed_shape=29),
        "metadata": (7, "OpMetadata"),
        "literal": (8, "LiteralProto"),
        "window": (15, "Window"),
        "convolution_dimension_numbers": (16, "ConvolutionDimensionNumbers"),
        "slice_dimensions": (17, "repeated SliceDimension"),
        "padding_config": (21, "PaddingConfig"),
        "distribution": (23, "RandomDistribution"),
        "epsilon": (24, "float"),
        "dot_dimension_numbers": (30, "DotDimensionNumbers"),
        "fft_type": (31, "FftType"),
        "gather_dimension_numbers": (33, "GatherDimensionNumbers"),
        "sharding": (40, "OpSharding"),
        "scatter_dimension_numbers": (48, "ScatterDimensionNumbers"),
        "replica_groups": (49, "repeated ReplicaGroup"),
        "precision_config": (51, "PrecisionConfig"),
        "source_target_pairs": (52, "repeated SourceTarget"),
        "operand_shapes_with_layout": (57, "repeated ShapeProto"),
        "triangular_solve_options": (59, "TriangularSolveOptions"),
        "parameter_replication": (61, "ParameterReplication"),
        "cholesky_options": (62, "CholeskyOptions"),
        "frontend_attributes": (68, "FrontendAttributes"),
        "rng_algorithm": (70, "RandomAlgorithm"),
        "output_operand_aliasing": (74, "repeated OutputOperandAliasing"),
        "custom_call_schedule": (76, "CustomCallSchedule"),
        "custom_call_api_version": (77, "CustomCallApiVersion"),
        "cross_program_prefetch_index": (80, "optional int32"),
        "collective_device_list": (87, "CollectiveDeviceList"),
        "ragged_dot_dimension_numbers": (90, "RaggedDotDimensionNumbers"),
        "result_accuracy": (91, "ResultAccuracy"),
        "iota_collective_device_list": (92, "IotaReplicaGroups"),
        "mesh_axes_replica_group_list": (93, "MeshReplicaGroups"),
        "backend_config_payload": (99, "Payload"),
    },
    "LiteralProto": {
        "shape": (1, "ShapeProto"),
        "tuple_literals": (10, "repeated LiteralProto"),
        "preds": (2, "repeated bool"),
        "s32s": (4, "repeated int32"),
        "s64s": (5, _INTS),
        "u32s": (6, "repeated uint32"),
        "u64s": (7, "repeated uint64"),
        **_numbered("repeated float", f32s=8, c64s=12),
        **_numbered("repeated double", f64s=9, c128s=18),
        **_numbered("bytes", s1s=30, s2s=26, s4s=21, s8s=15, s16s=17, u1s=31, u2s=27, u4s=22, u8s=3, u16s=16),
        **_numbered("bytes", f16s=11, bf16s=13, f4e2m1fns=32, f8e3m4s=29, f8e4m3s=28, f8e4m3fns=20, f8e5m2s=19),
        **_numbered("bytes", f8e4m3b11fnuzs=23, f8e4m3fnuzs=25, f8e5m2fnuzs=24, f8e8m0fnus=33),
        **_numbered("bytes", f6e3m2fns=35, f6e2m3fns=36),
    },
    "ProgramShapeProto": {
        "parameters": (1, "repeated ShapeProto"),
        "result": (2, "ShapeProto"),
        "parameter_names": (3, "repeated string"),
    },
    "HloScheduleProto": {"sequences": (1, "map int64 InstructionSequence")},
    "InstructionSequence": _numbered(_INTS, instruction_ids=1),
    "Aliases": {"entries": (1, "repeated Alias")},
    "Alias": {
        **_numbered(_INTS, output_shape_index=1, parameter_shape_index=3),
        "parameter_number": (2, "int64"),
        "kind": (4, "AliasKind"),
    },
    "Donors": {"entries": (1, "repeated Donor")},
    "Donor": {"parameter_number": (1, "int64"), "parameter_shape_index": (2, _INTS)},
    "StackFrameIndexProto": {
        "file_names": (1, "repeated string"),
        "file_locations": (3, "repeated FileLocation"),
        "stack_frames": (4, "repeated StackFrame"),
    },
    "FileLocation": _numbered("int32", file_name_id=1, line=3),
    "StackFrame": _numbered("int32", file_location_id=1, parent_frame_id=2),
    "OpMetadata": {
        **_numbered("string", op_type=1, op_name=2, source_file=3),
        **_numbered("int32", source_line=4, stack_frame_id=15),
    },
    "Payload": {"value": (1, "oneof source bytes"), "id": (2, "oneof source int64")},
    "FrontendAttributes": {"map": (1, "map string string")},
    "Window": {"dimensions": (1, "repeated WindowDimension")},
    "WindowDimension": {
        **_numbered("int64", size=1, stride=2, padding_low=3, padding_high=4, window_dilation=5, base_dilation=6),
        "window_reversal": (7, "bool"),
    },
    "ConvolutionDimensionNumbers": {
        **_numbered("int64", input_batch_dimension=7, input_feature_dimension=8),
        **_numbered("int64", kernel_input_feature_dimension=3, kernel_output_feature_dimension=4),
        **_numbered("int64", output_batch_dimension=9, output_feature_dimension=10),
        **_numbered(_INTS, input_spatial_dimensions=11, kernel_spatial_dimensions=6, output_spatial_dimensions=12),
    },
    "SliceDimension": _numbered("int64", start=1, limit=2, stride=3),
    "PaddingConfig": {"dimensions": (1, "repeated PaddingDimension")},
    "PaddingDimension": _numbered("int64", edge_padding_low=1, edge_padding_high=2, interior_padding=3),
    "DotDimensionNumbers": {
        **_numbered(_INTS, lhs_contracting_dimensions=1, rhs_contracting_dimensions=2),
        **_numbered(_INTS, lhs_batch_dimensions=3, rhs_batch_dimensions=4),
    },
    "RaggedDotDimensionNumbers": {
        "dot_dimension_numbers": (1, "DotDimensionNumbers"),
        **_numbered(_INTS, lhs_ragged_dimensions=2, rhs_group_dimensions=3),
    },
    "GatherDimensionNumbers": {
        **_numbered(_INTS, offset_dims=1, collapsed_slice_dims=2, start_index_map=3),
        **_numbered(_INTS, operand_batching_dims=5, start_indices_batching_dims=6),
        "index_vector_dim": (4, "int64"),
    },
    "ScatterDimensionNumbers": {
        **_numbered(_INTS, update_window_dims=1, inserted_window_dims=2, scatter_dims_to_operand_dims=3),
        **_numbered(_INTS, input_batching_dims=5, scatter_indices_batching_dims=6),
        "index_vector_dim": (4, "int64"),
    },
    "TriangularSolveOptions": {
        **_numbered("bool", left_side=1, lower=2, unit_diagonal=3),
        "transpose_a": (4, "Transpose"),
    },
    "CholeskyOptions": {"lower": (1, "bool")},
    "PrecisionConfig": {"operand_precision": (1, "repeated Precision"), "algorithm": (2, "Algorithm")},
    "ResultAccuracy": {"mode": (1, "oneof specs AccuracyMode"), "tolerance": (2, "oneof specs Tolerance")},
    "Tolerance": {**_numbered("double", atol=1, rtol=2), "ulps": (3, "int64")},
    "ParameterReplication": {"replicated_at_leaf_buffers": (1, "repeated bool")},
    "OutputOperandAliasing": {
        **_numbered(_INTS, output_shape_index=1, operand_shape_index=3),
        "operand_index": (2, "int64"),
    },
    "OpSharding": {
        "type": (1, "ShardingType"),
        **_numbered(_INTS, tile_assignment_dimensions=3, tile_assignment_devices=4, iota_reshape_dims=9),
        "tuple_shardings": (5, "repeated OpSharding"),
        "replicate_on_last_tile_dim": (6, "bool"),
        "last_tile_dims": (8, "repeated ShardingType"),
        "iota_transpose_perm": (10, "repeated int32"),
    },
    "SourceTarget": _numbered("int64", source=1, target=2),
    "ReplicaGroup": _numbered(_INTS, replica_ids=1),
    "CollectiveDeviceList": {
        "replica_groups": (1, "repeated ReplicaGroup"),
        "iota_replica_group_list": (2, "IotaReplicaGroups"),
    },
    "IotaReplicaGroups": {
        **_numbered("int64", num_replica_groups=1, num_devices_per_group=2),
        **_numbered(_INTS, iota_reshape_dims=3, iota_transpose_perm=4),
    },
    "MeshReplicaGroups": {"mesh": (1, "Mesh"), "axes": (2, "repeated AxisRef")},
    "Mesh": {"axes": (1, "repeated MeshAxis"), "device_ids": (2, _INTS), "iota_transform": (3, "IotaTransform")},
    "MeshAxis": {"name": (1, "string"), "size": (2, "int64")},
    "IotaTransform": _numbered(_INTS, reshape_dims=1, transpose_perm=2),
    "AxisRef": {"mesh_axis_index": (1, "int64"), "sub_axis_info": (2, "SubAxis")},
    "SubAxis": _numbered("int64", pre_size=1, size=2),
}

ENUMS = {
    **shape_proto.ENUMS,
    "AliasKind": _enum("UNDEFINED_ALIAS MAY_ALIAS MUST_ALIAS"),
    "FftType": _enum("FFT IFFT RFFT IRFFT"),
    "RandomDistribution": _enum("RNG_INVALID RNG_UNIFORM RNG_NORMAL"),
    "RandomAlgorithm": _enum("RNG_DEFAULT RNG_THREE_FRY RNG_PHILOX"),
    "Transpose": _enum("TRANSPOSE_INVALID NO_TRANSPOSE TRANSPOSE ADJOINT"),
    "Precision": _enum("DEFAULT HIGH HIGHEST PACKED_NIBBLE"),
    "AccuracyMode": _enum("DEFAULT HIGHEST"),
    "ShardingType": _enum("REPLICATED MAXIMAL TUPLE OTHER MANUAL UNKNOWN UNREDUCED"),
    "CustomCallSchedule": _enum("SCHEDULE_NONE SCHEDULE_LATEST SCHEDULE_EARLIEST"),
    "CustomCallApiVersion": _enum(
        """API_VERSION_UNSPECIFIED API_VERSION_ORIGINAL API_VERSION_STATUS_RETURNING
        API_VERSION_STATUS_RETURNING_UNIFIED API_VERSION_TYPED_FFI"""
    ),
    "Algorithm": _enum(
        """ALG_UNSET ALG_DOT_ANY_F8_ANY_F8_F32 ALG_DOT_ANY_F8_ANY_F8_F32_FAST_ACCUM ALG_DOT_F16_F16_F16
        ALG_DOT_F16_F16_F32 ALG_DOT_BF16_BF16_BF16 ALG_DOT_BF16_BF16_F32 ALG_DOT_BF16_BF16_F32_X3
        ALG_DOT_BF16_BF16_F32_X6 ALG_DOT_TF32_TF32_F32 ALG_DOT_TF32_TF32_F32_X3 ALG_DOT_F32_F32_F32
        ALG_DOT_F64_F64_F64 ALG_DOT_BF16_BF16_F32_X9 ALG_DOT_BF16_BF16_FP8X3 ALG_DOT_BF16_BF16_FP8X4"""
    ),
}

# On the wire a message, or a packed list of fixed-width numbers, looks like bytes. Left as bytes, shapes and metadata
# are their own cache keys, and NumPy takes a constant in one step.
_AS_BYTES = {
    "HloInstructionProto": _numbered("bytes", shape=3, outfeed_shape=29, metadata=7)
    | {"operand_shapes_with_layout": (57, "repeated bytes")},
    "ProgramShapeProto": {"parameters": (1, "repeated bytes"), "result": (2, "bytes")},
    "LiteralProto": _numbered("bytes", shape=1, preds=2, f32s=8, f64s=9, c64s=12, c128s=18),
}

SCHEMA = Schema(
    {name: {**fields, **_AS_BYTES.get(name, {})} for name, fields in _MESSAGES.items()}
    | {"Wrapper": {"first": (1, "bytes"), "second": (2, "repeated bytes")}},
    ENUMS,
)
"""For the wire format. A `Wrapper` is any of the messages that hold a module in one of their first two fields."""

TEXT_SCHEMA = Schema(
    _MESSAGES
    | {
        "Wrapper": {
            "hlo_module": (1, "HloModuleProto"),
            "hlo_modules": (2, "repeated HloModuleProto"),
            "hlo": (3, "Wrapper"),
        }
    },
    ENUMS,
)
"""For protobuf's text format, which needs every field's true type."""
