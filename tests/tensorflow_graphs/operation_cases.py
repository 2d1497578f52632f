"""Small functions that cover the plugin's rules, by family. `record.py` runs them with TensorFlow.

A case is a function and its arguments. A tuple stands for random floats of that shape, and an array for itself.
`record.py` also takes the gradient of each case that has one.
"""

import numpy as np
import tensorflow as tf

raw, nn, v1 = tf.raw_ops, tf.nn, tf.compat.v1
i32, f32 = np.int32, np.float32
POSITIVE = f32([[0.3, 0.9, 0.5], [0.1, 0.7, 0.2]])
SIGNED = i32([7, -7, 6, -6, 0, 1])
IMAGE = (2, 7, 6, 4)


def each(*functions):
    return lambda *inputs: [function(*inputs) for function in functions]


def math(names):
    return each(*(getattr(tf.math, name) for name in names.split()))


ARITHMETIC = {
    "any_real": (math("abs sign sin cos tan sinh cosh tanh atan asinh exp expm1 erf erfc square sigmoid"), (2, 3)),
    "positive": (math("sqrt rsqrt log log1p asin acos atanh reciprocal lgamma digamma erfinv ndtri"), POSITIVE),
    "rounding": (math("floor ceil round rint is_nan is_inf is_finite"), f32([-1.5, 0.5, 2.5, 0.3, np.inf])),
    "broadcast": (math("add subtract multiply divide maximum minimum squared_difference atan2"), (2, 1, 3), (4, 1)),
    "no_nan": (math("divide_no_nan multiply_no_nan xdivy xlogy xlog1py pow"), f32([1, 2, 3]), f32([2, 0.5, 3])),
    "zero_divisor": (math("divide_no_nan multiply_no_nan"), f32([1, 0]), f32([0, 0])),
    "comparisons": (math("equal not_equal less less_equal greater greater_equal"), SIGNED, i32(0)),
    "integer_division": (
        each(tf.math.floordiv, tf.math.floormod, tf.truncatediv, tf.truncatemod),
        SIGNED,
        i32([[3], [-3]]),
    ),
    "float_division": (math("floordiv floormod"), f32([5.5, -5.5]), f32([[2], [-2]])),
    "bits": (each(tf.bitwise.left_shift, tf.bitwise.right_shift, tf.bitwise.bitwise_xor), SIGNED, i32(2)),
    "casts": (lambda x: [tf.cast(x, to) for to in (tf.int32, tf.bool, tf.float16, tf.int8)], f32([-1.7, 0, 200.5])),
    "complex": (lambda x, y: math("abs angle real imag")(tf.math.conj(tf.complex(x, y))), (3,), (3,)),
    "select": (lambda x, y: [v1.where(x[:, 0] > 0, x, y), tf.where(x > 0, y[0], 1.0)], (3, 2), (3, 2)),
    "clip": (lambda x: [raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=0.5), tf.clip_by_norm(x, 1)], (5,)),
    "buckets": (lambda x: raw.Bucketize(input=x, boundaries=[-1.0, 0.0, 0.5]), (8,)),
    "quantize": (lambda x: tf.quantization.fake_quant_with_min_max_args(tf.stop_gradient(x), -0.9, 1.1, 4), (8,)),
    "activations": (each(nn.relu, nn.relu6, nn.elu, nn.selu, nn.softplus, nn.softsign, nn.leaky_relu, nn.gelu), (9,)),
    "softmax": (each(nn.softmax, nn.log_softmax, nn.l2_loss, tf.reduce_logsumexp), (2, 3, 4)),
    "cross_entropy": (lambda x, y: nn.softmax_cross_entropy_with_logits(nn.softmax(y), x), (3, 4), (3, 4)),
    "sparse_cross_entropy": (lambda x, y: nn.sparse_softmax_cross_entropy_with_logits(y, x), (3, 4), i32([3, 0, 1])),
}

MOVEMENT = {
    "dimensions": (lambda x: [tf.squeeze(x), tf.reshape(x, [-1, 2]), tf.transpose(x), x[..., None]], (2, 1, 3)),
    "repeats": (lambda x: [tf.tile(x, [2, 3]), tf.broadcast_to(x, [2, 2, 3]), tf.repeat(x, [2, 1], 0)], (2, 3)),
    "join": (lambda x, y: [tf.concat([x, y, x], -1), tf.stack([x, x * 2], -1)], (2, 3), (2, 1)),
    "split": (lambda x: [*tf.split(x, [1, -1, 2], 1), *tf.split(x, 2), *tf.unstack(x, axis=0)], (2, 6)),
    "pad": (lambda x: [tf.pad(x, [[1, 2], [2, 0]], mode, 3) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")], (3, 4)),
    "ranges": (lambda: [tf.range(2, 9, 3), tf.range(1.0, -1.0, -0.3), tf.linspace(0.0, 1.0, 4), tf.eye(2, 3)],),
    "blocks": (lambda x: [nn.space_to_depth(x, 2), nn.depth_to_space(x, 2)], (1, 2, 4, 8)),
    "batches": (
        lambda x: tf.batch_to_space(tf.space_to_batch(x, [2, 3], [[1, 0], [0, 0]]), [3, 2], [[0, 1], [2, 0]]),
        IMAGE,
    ),
    "one_hot": (lambda i: [tf.one_hot(i, 3), tf.one_hot(i, 4, 5, -1, axis=0), tf.sequence_mask(i, 3)], i32([2, -1, 0])),
    "slices": (
        lambda x: [x[::-2, 1], x[..., None, 1:9:2], x[-1, :0], x[1:, ::-1, -2], tf.slice(x, [1, 0, 1], [2, -1, 2])],
        (4, 3, 5),
    ),
    "moving_slices": (
        lambda x, i: [x[i], x[:, -i], x[1:, (i - 1) * 2 : i * 2], tf.slice(x, [i, 1], [2, 2])],
        (4, 5),
        i32(2),
    ),
    "roll": (lambda x, i: [tf.roll(x, [1, -7], [0, 1]), tf.roll(x, -i, 1), tf.reverse(x, [-1])], (3, 5), i32(2)),
    "gather": (
        lambda x, i: [
            tf.gather(x, i),
            tf.gather(x, i, axis=2),
            tf.gather(x, i, batch_dims=1),
            tf.gather(x, i, axis=2, batch_dims=1),
        ],
        (3, 4, 5),
        i32([[2, 0], [1, 1], [0, 2]]),
    ),
    "gather_nd": (
        lambda x, i: [tf.gather_nd(x, i), tf.gather_nd(x, i[:, :1], batch_dims=1)],
        (3, 4, 2),
        i32([[2, 3], [0, 1], [2, 3]]),
    ),
    "scatter": (
        lambda x, u, i: [
            tf.scatter_nd(i, u, [4, 2]),
            *each(tf.tensor_scatter_nd_add, tf.tensor_scatter_nd_update, tf.tensor_scatter_nd_max)(x, i, u),
        ],
        (4, 2),
        (2, 2),
        i32([[3], [1]]),
    ),
    "segments": (
        lambda x, i: math("unsorted_segment_sum unsorted_segment_max")(x, i, 3),
        (5, 2),
        i32([2, 0, -1, 2, 1]),
    ),
    "sorted_segments": (lambda x: math("segment_sum segment_mean segment_min")(x, [0, 0, 2, 3]), (4, 2)),
    "stitch": (lambda x, y: tf.dynamic_stitch([[0, 3], [2, 1]], [x, y]), (2, 3), (2, 3)),
    "reverse_sequence": (lambda x, n: tf.reverse_sequence(x, n, 2, 0), (3, 2, 4), i32([4, 0, 2])),
    "counts": (
        lambda i: [raw.Bincount(arr=i, size=4, weights=f32([])), tf.math.invert_permutation(i)],
        i32([2, 0, 1]),
    ),
    "masks": (lambda x: tf.boolean_mask(x, [True, False, True]), (3, 2)),
}

REDUCTIONS = {
    "floats": (
        lambda x: math("reduce_sum reduce_mean reduce_max reduce_min reduce_prod reduce_std")(x, [0, -1]),
        (2, 3, 4),
    ),
    "integers": (math("reduce_sum reduce_mean reduce_max argmax argmin"), SIGNED),
    "flags": (lambda x: math("reduce_any reduce_all")(x > 0, 1, True), (4, 2)),
    "empty": (lambda x: math("reduce_sum reduce_prod")(x[:, :0], 1), (2, 3)),
    "ties": (lambda x: [tf.argmax(x, 1), tf.argmin(x, 0, tf.int32), *tf.math.top_k(x, 2)], f32([[1, 3, 3], [1, 0, 0]])),
    "running": (
        lambda x: [
            tf.cumsum(x, 1),
            tf.cumsum(x, 0, True, True),
            tf.math.cumprod(x, 1, True),
            tf.math.cumulative_logsumexp(x, 1),
        ],
        (3, 5),
    ),
    "sorting": (lambda x: [tf.sort(x), tf.argsort(x, 0, "DESCENDING"), tf.math.in_top_k([0, 3, 1], x, 2)], (3, 5)),
    "search": (lambda x: [tf.searchsorted([1, 1, 3, 6, 7], x, side) for side in ("left", "right")], SIGNED),
    "products": (
        lambda a, b: [
            tf.matmul(a, b, adjoint_b=True),
            tf.matmul(a[0, 0], b[0], transpose_a=True),
            tf.tensordot(a, b, [[3], [2]]),
        ],
        (2, 1, 3, 4),
        (5, 3, 4),
    ),
    "einsum": (
        lambda a, b: [
            tf.einsum(text, a, b) for text in ("bij,bjk->kbi", "...ij,...jk->...", "aii,bjk->ik", "...i,...i->...i")
        ],
        (2, 3, 3),
        (2, 3, 3),
    ),
    "diagonals": (
        lambda x: [
            tf.linalg.diag_part(x, k=1),
            tf.linalg.diag(x[0], k=-1),
            tf.linalg.set_diag(x, x[:, :, 0] * 2),
            tf.linalg.band_part(x, 1, 0),
            tf.linalg.tensor_diag(x[0, 0]),
        ],
        (2, 3, 4),
    ),
    "cholesky": (
        lambda x, y: tf.linalg.cholesky_solve(tf.linalg.cholesky(x @ tf.transpose(x) + tf.eye(3)), y),
        (3, 3),
        (3, 2),
    ),
    "solve": (lambda a, b: [tf.linalg.solve(a, b, adjoint=True), tf.linalg.inv(a)], (2, 3, 3), (2, 3, 1)),
    "determinant": (lambda a: each(tf.linalg.det, tf.linalg.slogdet)(tf.stop_gradient(a)), (2, 4, 4)),
    "cross": (tf.linalg.cross, (2, 3), (2, 3)),
    "fourier": (
        lambda x: [abs(tf.signal.rfft(x, [8])), tf.signal.irfft2d(tf.signal.rfft2d(x)), abs(tf.signal.stft(x, 4, 2))],
        (2, 6),
    ),
}

NETWORKS = {
    "conv_same": (lambda x, w: nn.conv2d(x, w, [2, 3], "SAME"), IMAGE, (3, 2, 4, 3)),
    "conv_explicit": (lambda x, w: nn.conv2d(x, w, 2, [[0, 0], [2, 0], [1, 1], [0, 0]]), IMAGE, (3, 3, 4, 2)),
    "conv_dilated": (lambda x, w: nn.atrous_conv2d(x, w, 2, "SAME"), IMAGE, (3, 2, 4, 2)),
    "conv_1d": (lambda x, w: nn.conv1d(x, w, 3, "VALID"), (2, 9, 3), (2, 3, 4)),
    "conv_3d": (lambda x, w: nn.conv3d(x, w, [1, 2, 1, 1, 1], "SAME"), (1, 4, 3, 3, 2), (2, 2, 3, 2, 3)),
    "conv_transposed": (lambda x, w: nn.conv2d_transpose(x, w, [1, 5, 6, 2], 2, "SAME"), (1, 3, 3, 4), (3, 3, 2, 4)),
    "depthwise": (lambda x, w: nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"), IMAGE, (3, 3, 4, 2)),
    "pools": (
        lambda x: [
            pool(x, [3, 2], 2, padding) for pool in (nn.max_pool2d, nn.avg_pool2d) for padding in ("SAME", "VALID")
        ],
        IMAGE,
    ),
    "pools_3d": (lambda x: [nn.max_pool3d(x, 2, 2, "SAME"), nn.avg_pool3d(x, 2, 1, "SAME")], (1, 3, 4, 3, 2)),
    "patches": (
        lambda x: tf.image.extract_patches(tf.stop_gradient(x), [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1], "SAME"),
        IMAGE,
    ),
    "batch_norm": (
        lambda x, a, b: v1.nn.fused_batch_norm(x, a, b, a, b * b, exponential_avg_factor=0.3),
        IMAGE,
        (4,),
        (4,),
    ),
    "batch_norm_frozen": (
        lambda x, a, b: v1.nn.fused_batch_norm(x, a, b, [1.0] * 4, [2.0] * 4, is_training=False)[0],
        IMAGE,
        (4,),
        (4,),
    ),
    "local_response": (lambda x: nn.lrn(x, 1, 2.0, 0.5, 0.75), IMAGE),
    "bias": (lambda x, b: [nn.bias_add(x, b), nn.bias_add(x, b, "NCHW")], (2, 3, 2, 3), (3,)),
    "resize_old": (
        lambda x: [v1.image.resize(x, [5, 4], method, corners) for method in range(4) for corners in (False, True)],
        (1, 3, 7, 2),
    ),
    "resize": (
        lambda x: [tf.image.resize(x, [8, 3], method) for method in ("nearest", "bilinear", "bicubic")],
        (1, 4, 7, 2),
    ),
    "resize_filtered": (
        lambda x: [
            tf.image.resize(x, [6, 3], method, antialias=True)
            for method in ("bilinear", "bicubic", "lanczos3", "gaussian", "mitchellcubic")
        ],
        (1, 4, 8, 1),
    ),
    "project": (
        lambda x: [
            raw.ImageProjectiveTransformV3(
                images=tf.stop_gradient(x),
                transforms=[[1.9, 0.7, -6.2, -0.8, 1.3, 2.1, 0.01, 0.02]],
                output_shape=[6, 7],
                fill_value=3.0,
                interpolation=how,
                fill_mode=mode,
            )
            for how in ("NEAREST", "BILINEAR")
            for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")
        ],
        (2, 4, 3, 1),
    ),
    "upsample": (lambda x: tf.image.resize(x, [4, 9], "nearest"), (1, 2, 3, 2)),
}

SEED = i32([3, -4])
RANDOM = {
    "uniform": (
        lambda seed: [
            tf.random.stateless_uniform([3, 3], seed, dtype=kind) for kind in (tf.float32, tf.float64, tf.float16)
        ],
        SEED,
    ),
    "normal": (
        lambda seed: [tf.random.stateless_normal([7], seed, dtype=kind) for kind in (tf.float32, tf.float64)],
        SEED,
    ),
    "integers": (
        lambda seed: [tf.random.stateless_uniform([5], seed, -3, 1000, kind) for kind in (tf.int32, tf.int64)],
        SEED,
    ),
    "truncated": (
        lambda seed: [tf.random.stateless_truncated_normal([50], seed, dtype=t) for t in ("float32", "float64")],
        SEED,
    ),
    "split": (lambda seed: tf.random.split(seed, 3), SEED),
    "dropout": (lambda x, seed: nn.experimental.stateless_dropout(x, 0.5, seed), (9,), SEED),
    "seeded_nodes": (
        lambda: [
            raw.RandomUniform(shape=[5], dtype=tf.float32, seed=1, seed2=2),
            raw.RandomStandardNormal(shape=[3], dtype=tf.float32, seed=5, seed2=0),
        ],
    ),
}


def recurrence(x, w, steps=None):
    """No bound is stated, so the gradient's stacks have none."""
    steps = x.shape[0] if steps is None else steps
    rows = tf.TensorArray(tf.float32, x.shape[0]).unstack(x)
    return tf.while_loop(lambda t, h: t < steps, lambda t, h: (t + 1, tf.tanh(h @ w + rows.read(t))), (0, x[0]))[1]


def nested_loops(x, w):
    def outer(i, h):
        return i + 1, tf.while_loop(lambda j, _: j < 2, lambda j, g: (j + 1, tf.sin(g * w)), (0, h + x))[1]

    return tf.while_loop(lambda i, _: i < 3, outer, (0, x))[1]


def branch_in_loop(x, w):
    def body(i, h):
        return i + 1, tf.cond(tf.reduce_sum(h) > 0, lambda: -tf.exp(h * w), lambda: tf.cos(h) * w * w)

    return tf.while_loop(lambda i, _: i < 4, body, (0, x))[1]


def loop_in_branch(x, n):
    """The loop would never end if it ran where its branch is not taken."""
    return tf.cond(
        n >= 0,
        lambda: tf.while_loop(lambda i, _: tf.not_equal(i, n), lambda i, h: (i + 1, h * x), (0, x))[1],
        lambda: -x,
    )


def growing_array(x):
    def body(i, array):
        return i + 1, array.write(i, x * tf.cast(i, x.dtype))

    return tf.while_loop(lambda i, _: i < 5, body, (0, tf.TensorArray(x.dtype, 0, dynamic_size=True)))[1].stack()


def growing_tensor(x):
    shapes = (tf.TensorShape([]), tf.TensorShape([None]))
    return tf.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, tf.concat([h, h * 2], 0)), (0, x), shapes)[1]


def open_shapes(x, w):
    """Shapes that the graph does not know are pushed on stacks too."""
    h = v1.placeholder_with_default(x, [None, None])
    return tf.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, tf.tanh(h * w + w[0])), (0, h))[1]


CONTROL = {
    "recurrence": (recurrence, (4, 2, 3), (3, 3)),
    "steps_from_input": (recurrence, (4, 2, 3), (3, 3), i32(3)),
    "nested_loops": (nested_loops, (3,), (3,)),
    "branch_in_loop": (branch_in_loop, (3,), (3,)),
    "loop_in_branch": (loop_in_branch, (3,), i32(2)),
    "loop_in_branch_not_taken": (loop_in_branch, (3,), i32(-1)),
    "case": (lambda x, i: tf.switch_case(i, [lambda: tf.sin(x), lambda: tf.exp(x * x), lambda: -x]), (3,), i32(1)),
    "nested_branches": (
        lambda x: tf.case([(x[0] > 9, lambda: x), (x[1] < 9, lambda: tf.sin(x * x))], lambda: -x),
        (3,),
    ),
    "map_and_scan": (lambda x: tf.scan(lambda total, row: total * row + 1, tf.map_fn(tf.sin, x), reverse=True), (4, 2)),
    "array_split": (lambda x: tf.TensorArray(x.dtype, 2).split(x, [2, 2]).concat(), (4, 3)),
    "growing_array": (growing_array, (2,)),
    "growing_tensor": (growing_tensor, SIGNED),
    "open_shapes": (open_shapes, (2, 3), (3,)),
}

FAMILIES = {
    "arithmetic": ARITHMETIC,
    "movement": MOVEMENT,
    "reductions": REDUCTIONS,
    "networks": NETWORKS,
    "random": RANDOM,
    "control": CONTROL,
    "old_control": CONTROL,  # with Switch and Merge
}
