"""Small modules that between them use every part of HLO's syntax."""

PLUS = """
    plus {
      a = f32[] parameter(0)
      b = f32[] parameter(1)
      ROOT sum = f32[] add(a, b)
    }"""
LESS = """
    less {
      a = f32[] parameter(0)
      b = f32[] parameter(1)
      ROOT is_less = pred[] compare(a, b), direction=LT, type=TOTALORDER
    }"""
NEGATE = """
    minus {
      p = f32[4] parameter(0)
      ROOT n = f32[4] negate(p)
    }"""


def module(body, callees="", header=""):
    return f"HloModule sample{header}\n{callees}\nENTRY main {{\n{body}\n}}\n"


SAMPLES = {
    "constants": module("""
        a = pred[3] constant({true, 0, 7})
        b = s4[2] constant({-8, 7})
        c = u64[2] constant({18446744073709551615, -1})
        d = s64[] constant(-9223372036854775808)
        e = f32[2,3]{0,1} constant({ { 1, -0.0, 1e-45 }, /*i0=1*/ { inf, -inf, 3.40282347e+38 } })
        f = f64[3] constant({nan, -nan, nan(0x1234)})
        g = bf16[2] constant({0.1, 3e38})
        h = f16[] constant(65504)
        i = f8e4m3fn[3] constant({nan, 448, 0.002})
        j = c64[2] constant({(1, -2.5), (-inf, 0)})
        k = f32[2,0,3] constant({ {}, {} })
        l = (s32[], (u8[2], f32[1])) constant((5, ({0, 255}, {2})))
        m = f4e2m1fn[2] constant({6, -0.5})
        n = u16[1] constant({65535})
        ROOT all = (pred[3], s4[2], u64[2], s64[], f32[2,3]{0,1}, f64[3], bf16[2], f16[], f8e4m3fn[3], c64[2],
            f32[2,0,3], (s32[], (u8[2], f32[1])), f4e2m1fn[2], u16[1]) tuple(a, b, c, d, e, f, g, h, i, j, k, l, m, n)
        """),
    "layouts": module(
        """
        a = bf16[16,256]{1,0:T(8,128)(2,1)S(1)} parameter(0)
        b = s4[8]{0:T(8)L(16)E(4)} parameter(1)
        c = f32[]{:T(128)} parameter(2)
        d = f32[<=4,2] {0,1} parameter(3)
        e = f32[8,2]{1,0:T(2,4)SC(0:4)} parameter(4)
        f = f32[16,16,8]{0,1,2} bitcast(a)
        ROOT g = (f32[16,16,8]{0,1,2}, s4[8]{0:T(8)L(16)E(4)}, f32[]{:T(128)}, f32[<=4,2]{0,1},
            f32[8,2]{1,0:T(2,4)SC(0:4)}) tuple(f, b, c, d, e)"""
    ),
    "header": module(
        "x = f32[2,2] parameter(0)\n y = f32[2] parameter(1)\n ROOT t = (f32[2,2]) tuple(x)",
        header=", is_scheduled=true, input_output_alias={ {0}: (0, {}, must-alias) }, buffer_donor={ (1, {}) },"
        " entry_computation_layout={(f32[2,2]{0,1}, f32[2]{0:S(5)})->(f32[2,2]{0,1})}, num_partitions=2,"
        ' allow_spmd_sharding_propagation_to_output={true}, frontend_attributes={a="b",meshes={m = #sdy.mesh<[]>}}',
    ),
    "movement": module("""
        x = f32[4,6] parameter(0)
        i = s32[] parameter(1)
        zero = f32[] constant(0)
        a = f32[2,2] slice(x), slice={[0:4:2], [1:3]}
        b = f32[5,2] pad(a, zero), padding=1_1_1x-1_1
        c = f32[2,5] transpose(b), dimensions={1,0}
        d = f32[2,5] reverse(c), dimensions={1}
        e = f32[2,7] concatenate(d, a), dimensions={1}
        f = f32[1,3] dynamic-slice(e, i, i), dynamic_slice_sizes={1,3}
        g = f32[4,6] dynamic-update-slice(x, f, i, i)
        h = f32[4,6] iota(), iota_dimension=1
        j = f32[4,6] broadcast(zero)
        k = f32[4,6] clamp(zero, g, h), control-predecessors={j}
        l = f32[4,6] reduce-precision(k), exponent_bits=5, mantissa_bits=10
        ROOT m = u16[4,6,2] bitcast-convert(l)"""),
    "contractions": module("""
        x = f32[2,3,4] parameter(0)
        y = bf16[2,4,5] parameter(1)
        k = f32[2,1,5] parameter(2)
        a = f32[2,3,5] dot(x, y), lhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_batch_dims={0},
            rhs_contracting_dims={1}, operand_precision={highest,default}, algorithm=dot_bf16_bf16_f32_x3
        ROOT b = f32[2,3,5] convolution(a, k), dim_labels=b0f_0io->b0f, feature_group_count=5,
            window={size=2 stride=2 pad=1_1 lhs_dilate=2 rhs_dilate=2 rhs_reversal=1}"""),
    "folds": module(
        """
        x = f32[4,6] parameter(0)
        zero = f32[] constant(0)
        a = f32[2,3] reduce-window(x, zero), window={size=2x2 stride=2x2}, to_apply=plus
        b = f32[4,6] select-and-scatter(x, a, zero), window={size=2x2 stride=2x2}, select=less, scatter=plus
        c = f32[4,6] sort(b), dimensions={1}, is_stable=true, to_apply=less
        d = f32[4,6] map(c, c), dimensions={0,1}, to_apply=plus
        e = f32[4] reduce(d, zero), dimensions={1}, to_apply=plus
        ROOT f = (f32[2], s32[2]) topk(e), k=2, largest=false""",
        PLUS + LESS,
    ),
    "indexing": module(
        """
        x = f32[2,5,3] parameter(0)
        i = s32[2,4,1] parameter(1)
        g = f32[2,4,3] gather(x, i), offset_dims={2}, collapsed_slice_dims={1}, start_index_map={1}, index_vector_dim=2,
            operand_batching_dims={0}, start_indices_batching_dims={0}, slice_sizes={1,1,3}, indices_are_sorted=true
        ROOT s = f32[2,5,3] scatter(x, i, g), update_window_dims={2}, inserted_window_dims={1}, index_vector_dim=2,
            scatter_dims_to_operand_dims={1}, input_batching_dims={0}, scatter_indices_batching_dims={0},
            unique_indices=true, to_apply=plus""",
        PLUS,
    ),
    "numerical": module("""
        x = f32[4,4] parameter(0)
        v = f32[4] parameter(1)
        key = u64[2] parameter(2)
        one = f32[] constant(1)
        a = f32[4,4] cholesky(x), lower=true
        b = f32[4,4] triangular-solve(a, x), left_side=true, unit_diagonal=true, transpose_a=ADJOINT
        c = f32[4,4] exponential(b), result_accuracy={mode=highest}
        d = c64[4,3] fft(c), fft_type=RFFT, fft_length={4}
        e = (f32[4,4], f32[4], f32[4]) batch-norm-training(x, v, v), epsilon=0.001, feature_index=1
        f = f32[3] rng(one, one), distribution=rng_normal
        g = (u64[2], u32[8]) rng-bit-generator(key), algorithm=rng_philox
        h = u64[2] rng-get-and-update-state(), delta=4
        ROOT all = (c64[4,3], (f32[4,4], f32[4], f32[4]), f32[3], (u64[2], u32[8]), u64[2]) tuple(d, e, f, g, h)"""),
    "control": module(
        """
        x = f32[4] parameter(0)
        p = pred[] parameter(1)
        i = s32[] parameter(2)
        a = f32[4] conditional(p, x, x), true_computation=minus, false_computation=same
        b = f32[4] conditional(i, a), branch_computations={same}
        c = f32[4] while(b), body=same, condition=never
        d = f32[4] call(c), to_apply=minus, is_composite=true, frontend_attributes={composite.name="my.minus",
            composite.attributes={n = 1 : i32, t = dense<1> : tensor<i32>}}
        ROOT e = f32[4] opt-barrier(d)""",
        NEGATE
        + "\nsame { ROOT q = f32[4] parameter(0) }"
        + "\nnever { q = f32[4] parameter(0) ROOT no = pred[] constant(false) }",
    ),
    "fusion": module(
        """
        x = f32[4] parameter(0), parameter_replication={true}, sharding={devices=[2,2]<=[4] last_tile_dim_replicate}
        ROOT y = f32[4] fusion(x), kind=kCustom, calls=minus, output_to_operand_aliasing={{}: (0, {})},
            metadata={op_name="a \\"b\\" \\303\\251" source_file="model.py" source_line=7},
            backend_config={"fusion_backend_config":{"kind":"__triton","url":"a//b }"}}""",
        NEGATE,
    ),
    "custom_calls": module(
        """
        x = f32[1,2,2] parameter(0), sharding={devices=[1,2,1]1,0}
        a = (f32[1,2,2], u8[0]) custom-call(x, x), custom_call_target="__cudnn$convForward", window={size=1},
            dim_labels=b0f_o0i->b0f, backend_config="\\000\\377 raw"
        b = f32[1,2,2]{0,1,2} custom-call(x), custom_call_target="f", operand_layout_constraints={f32[1,2,2]{0,1,2}},
            custom_call_has_side_effect=true, api_version=API_VERSION_TYPED_FFI, schedule=SCHEDULE_LATEST,
            backend_config={uplo = 76 : ui8}, output_to_operand_aliasing={{}: (0, {})}
        c = f32[] custom-call(), custom_call_target="g", called_computations={plus}, literal=s32[2]{0} {1, 2}
        ROOT d = ((f32[1,2,2], u8[0]), f32[1,2,2]{0,1,2}, f32[]) tuple(a, b, c),
            sharding={{replicated}, {manual}, {maximal device=1}, {unknown}}""",
        PLUS,
    ),
    "collectives": module(
        """
        x = f32[4] parameter(0)
        a = f32[4] all-reduce(x), channel_id=1, replica_groups={{0,2},{1,3}}, use_global_device_ids=true, to_apply=plus
        b = f32[64] all-gather(a), replica_groups={}, dimensions={0}, constrain_layout=true
        c = f32[4] reduce-scatter(b), replica_groups={}, dimensions={0}, to_apply=plus
        d = f32[4] all-to-all(c), replica_groups={{0,1}}, dimensions={0}
        e = f32[4] collective-permute(d), channel_id=2, source_target_pairs={{0,1},{1,0}}
        f = f32[4] collective-broadcast(e), replica_groups={{1,0}}
        g = u32[] partition-id()
        ROOT h = (f32[4], u32[]) tuple(f, g)""",
        PLUS,
    ),
    "asynchronous": module(
        """
        x = f32[4] parameter(0)
        a = (f32[4]{0:S(1)}, f32[4], u32[]) copy-start(x), cross_program_prefetch_index=0
        b = f32[4]{0:S(1)} copy-done(a)
        c = ((f32[4]), f32[4], s32[]) async-start(x), async_execution_thread="side", calls=minus
        d = ((f32[4]), f32[4], s32[]) async-update(c)
        e = f32[4] async-done(d)
        f = ((f32[4]), f32[2], s32[]) slice-start(e), slice={[0:2]}
        g = f32[2] slice-done(f)
        h = ((f32[2]), f32[2]) custom-call-start(g), custom_call_target="f"
        i = f32[2] custom-call-done(h)
        ROOT j = (f32[4]{0:S(1)}, f32[2]) tuple(b, i)""",
        NEGATE + ', execution_thread="side"',
    ),
    "transfers": module("""
        t = token[] after-all()
        a = (f32[2], token[]) infeed(t), infeed_config="in"
        x = f32[2] get-tuple-element(a), index=0
        b = (f32[2], u32[], token[]) send(x, t), channel_id=1, is_host_transfer=true
        c = token[] send-done(b), channel_id=1, is_host_transfer=true
        d = (f32[2], u32[], token[]) recv(c), channel_id=2
        e = (f32[2], token[]) recv-done(d), channel_id=2
        f = f32[2] add-dependency(x, c)
        g = token[] outfeed(f, c), outfeed_shape=f32[2]{0}, outfeed_config="out"
        ROOT h = ((f32[2], token[]), token[]) tuple(e, g)"""),
    "dynamic": module("""
        x = f32[4] parameter(0)
        n = s32[] parameter(1)
        a = f32[<=4] set-dimension-size(x, n), dimensions={0}
        b = s32[] get-dimension-size(a), dimensions={0}
        ROOT c = f32[<=2,<=2] dynamic-reshape(a, b, b)"""),
    "ragged": module("""
        x = f32[6,4] parameter(0)
        y = f32[2,4,3] parameter(1)
        sizes = s32[2] parameter(2)
        ROOT z = f32[6,3] ragged-dot(x, y, sizes), lhs_contracting_dims={1}, rhs_contracting_dims={1},
            lhs_ragged_dims={0}, rhs_group_dims={0}"""),
    "pinned": module("""
        x = f32[2] parameter(0)
        a = b(f32[2]) custom-call(x), custom_call_target="Pin", output_to_operand_aliasing={{}: (0, {})}
        ROOT c = f32[2] custom-call(b(f32[2]) a), custom_call_target="Unpin",
            output_to_operand_aliasing={{}: (0, {})}"""),
    "mixed_precision": module(
        """
        x = bf16[4] parameter(0)
        y = f32[4] parameter(1)
        zero = f32[] constant(0)
        a = f32[4] multiply(x, y)
        b = bf16[4] copy(a)
        ROOT c = bf16[] reduce(b, zero), dimensions={0}, to_apply=plus""",
        PLUS,
    ),
    "repeated_lines": module("""
        x = f32[4] parameter(0)
        a = f32[4] reverse(x), dimensions={0}, metadata={op_name="a"}
        b = f32[4] reverse(a), dimensions={0}, metadata={op_name="b" profile_type={1}}
        c = f32[4] reverse(b), dimensions={0}, metadata={op_name="b" profile_type={1}}
        d = f32[4] reverse(c), dimensions={0}
            , sharding={replicated}
        e = f32[4] reverse(d), dimensions={0}
        f = f32[4] negate(e), control-predecessors={a}
        ROOT g = f32[4] negate(f), control-predecessors={a}
        """),
}
"""Those that XLA prints again just as it read them, whichever way they have been through pyxla."""

TERSE = {
    "no_shapes": module(
        "x = f32[2,2] parameter(0)\n y = dot(x, negate(x)), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
        "p = compare(x, y), direction=GT\n ROOT t = tuple(select(p, x, f32[2,2] broadcast(f32[] constant(1))), p)"
    ),
    "no_header": "minus {\n p = f32[] parameter(0)\n n = f32[] negate(p)\n}\n"
    "main {\n x = f32[] parameter(0)\n f = f32[] fusion(x), kind=kLoop, calls=minus\n}",
    "colons": "HloModule\n old:\nENTRY e: (x f32[]) -> f32[] { x = f32[] parameter(0) y = f32[] negate(x) }",
    "comment_after_the_name": "HloModule m// a remark\nENTRY e { ROOT x = f32[] parameter /* the only */ (0) }",
    "computations_in_place": module("""
        x = f32[4] parameter(0)
        y = f32[4] call(x), to_apply={ ROOT p = f32[4] parameter(0) }
        z = f32[4] call(y), to_apply={ ROOT p = f32[4] parameter(0) }
        """),
    "entry_first": "HloModule m\nENTRY e { ROOT x = f32[] parameter(0) }" + PLUS,
    "root_in_the_middle": module("ROOT x = f32[2] parameter(0)\n y = s32[] constant(1)"),
    "elided": module(
        "a = f32[9] constant({...})\n b = (f32[9], s32[]) constant(({...}, 1))\n"
        "ROOT c = (f32[9], (f32[9], s32[])) tuple(a, b)"
    ),
    "level_types": module("ROOT x = f32[2,2]{1,0:D(D,C+)} parameter(0)"),
    "automatic_layout": module(
        "ROOT x = f32[2,2] parameter(0)", header=", entry_computation_layout={(f32[2,2]{:S(5)})->f32[2,2]}"
    ),
    "vector_of_starts": module(
        "x = f32[4,4] parameter(0)\n i = s32[2] parameter(1)\n"
        "y = f32[2,2] dynamic-slice(x, i), dynamic_slice_sizes={2,2}\n ROOT z = f32[4,4] dynamic-update-slice(x, y, i)"
    ),
    "bits_alone": module("k = u64[2] parameter(0)\n ROOT b = u32[4] rng-bit-generator(k), algorithm=rng_three_fry"),
    "channel_zero": module(
        "x = f32[] parameter(0)\n"
        "ROOT y = f32[] all-reduce(x), channel_id=0, replica_groups={{0}}, use_global_device_ids=true, to_apply=plus",
        PLUS,
    ),
    "groups": module(
        "x = f32[] parameter(0)\n y = f32[] all-reduce(x), replica_groups=[4,4]<=[2,4,2]T(1,2,0), to_apply=plus\n"
        "ROOT z = f32[] all-reduce(y), replica_groups=mesh['a'=2,'b'=4] {'b':(1)2}, to_apply=plus",
        PLUS,
    ),
    "shardings": module("""
        x = f32[4] parameter(0), sharding={devices=[2,2]<=[4] last_tile_dims={manual} metadata={op_name="x"}}
        y = f32[4] negate(x), sharding={unknown shard_as 1}, origin={{"y"}}, statistics={visualizing_index=0,a=1}
        z = f32[4] negate(y), sharding={mesh['a'=2], [{'a'}]}
        ROOT d = f32[4] domain(z), domain={kind="sharding", entry={maximal device=0}, exit={maximal device=1}}"""),
    "permute_in_place": module("""
        x = f32[4] parameter(0)
        y = f32[4] parameter(1)
        i = (s32[]) parameter(2)
        ROOT z = f32[4] collective-permute(x, y, i, i), source_target_pairs={{0,1}}, slice_sizes={{2}}"""),
    "scan": module(
        "x = f32[4] parameter(0)\n zero = f32[] constant(0)\n"
        "ROOT y = (f32[4], f32[]) scan(x, zero), dimensions={0}, num_carries=1, is_associative=true, to_apply=step",
        "step {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = (f32[], f32[]) tuple(a, b)\n}",
    ),
    "asynchronous_collectives": module(
        """
        x = f32[4] parameter(0)
        a = f32[4] all-reduce-start(x), replica_groups=[1,2]<=[2], to_apply=plus
        b = f32[4] all-reduce-done(a)
        c = (f32[4], f32[8]) all-gather-start(b), replica_groups={{0,1}}, dimensions={0}
        d = f32[8] all-gather-done(c)
        e = ((f32[8]), f32[4]) reduce-scatter-start(d), replica_groups={{0,1}}, dimensions={0}, to_apply=plus
        f = f32[4] reduce-scatter-done(e)
        g = ((f32[4]), f32[4], s32[]) call-start(f), to_apply=minus, output_to_operand_aliasing={{1}: (0, {})}
        ROOT h = f32[4] call-done(g)""",
        PLUS + NEGATE,
    ),
}
"""Those that pyxla prints in another spelling, with as many computations and instructions."""
