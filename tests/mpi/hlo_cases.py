"""What JAX does not write: programs for four ranks, with their results from NumPy. As a script, it runs them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from ranks import report

import pyxla

RANKS = 4


def reducer(name, kind, body):
    return f"{name} {{ a = {kind}[] parameter(0)\n b = {kind}[] parameter(1)\n {body} }}\n"


def plain(function, kind):
    return reducer(f"{function}_{kind}", kind, f"ROOT r = {kind}[] {function}(a, b)")


# 3a - b is neither commutative nor associative, so it shows the order of the members.
SKEW = reducer("skew", "s32", "c = s32[] constant(3)\n d = s32[] multiply(a, c)\n ROOT r = s32[] subtract(d, b)")
ADD = plain("add", "s32")


def skew(arrays):
    return functools.reduce(lambda a, b: 3 * a - b, arrays)


def integers(rank, shape=(4,)):
    return np.random.default_rng(rank).integers(-99, 99, shape, dtype=np.int32)


def group(rank, *groups):
    return next(each for each in groups if rank in each)


@dataclass
class Case:
    text: str
    argument: Callable  # of a rank
    expected: Callable  # of all the arguments, stacked, and a rank


SPECIAL = np.float64([[np.nan, 1, -0.0, -np.inf, 1], [1, -np.nan, 0, -2, 2], [2, 0, -0.0, -3, 3], [3, 5, 0, np.inf, 4]])

CASES = {
    "any_reducer": Case(
        f"""HloModule any_reducer\n{SKEW}
        ENTRY main {{
          x = s32[4] parameter(0)
          all = s32[4] all-reduce(x), replica_groups={{}}, to_apply=skew
          uneven = s32[4] all-reduce(x), replica_groups={{{{3,0,2}},{{1}}}}, to_apply=skew
          part = s32[2] reduce-scatter(x), replica_groups={{{{2,0}},{{1,3}}}}, dimensions={{0}}, to_apply=skew
          ROOT t = (s32[4], s32[4], s32[2]) tuple(all, uneven, part)
        }}""",
        integers,
        lambda x, rank: (
            skew(x),
            skew(x[group(rank, [3, 0, 2], [1])]),
            skew(x[(pair := group(rank, [2, 0], [1, 3]))]).reshape(2, 2)[pair.index(rank)],
        ),
    ),
    "any_reducer_on_a_large_array": Case(
        f"""HloModule large\n{SKEW}
        ENTRY main {{
          x = s32[3,10001] parameter(0)
          ROOT y = s32[3,10001] all-reduce(x), replica_groups={{{{1,0,3,2}}}}, to_apply=skew
        }}""",
        lambda rank: integers(rank, (3, 10001)),
        lambda x, rank: skew(x[[1, 0, 3, 2]]),
    ),
    "integer_operators": Case(
        "HloModule operators\n"
        + "".join(plain(each, "u64") for each in ("multiply", "and", "or", "xor", "maximum", "minimum"))
        + plain("xor", "pred")
        + plain("multiply", "s8")
        + """ENTRY main {
          x = u64[4] parameter(0)
          a = u64[4] all-reduce(x), to_apply=multiply_u64
          b = u64[4] all-reduce(x), to_apply=and_u64
          c = u64[4] all-reduce(x), to_apply=or_u64
          d = u64[4] all-reduce(x), to_apply=xor_u64
          e = u64[4] all-reduce(x), to_apply=maximum_u64
          f = u64[4] all-reduce(x), to_apply=minimum_u64
          small = s8[4] convert(x)
          g = s8[4] all-reduce(small), to_apply=multiply_s8
          zero = s8[4] constant({0, 0, 0, 0})
          negative = pred[4] compare(small, zero), direction=LT
          h = pred[4] all-reduce(negative), to_apply=xor_pred
          ROOT t = (u64[4], u64[4], u64[4], u64[4], u64[4], u64[4], s8[4], pred[4]) tuple(a, b, c, d, e, f, g, h)
        }""",
        lambda rank: integers(rank).astype(np.uint64),
        lambda x, rank: (
            *(each.reduce(x) for each in (np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor)),
            *(x.max(0), x.min(0), x.prod(0).astype(np.int8), np.logical_xor.reduce(x.astype(np.int8) < 0)),
        ),
    ),
    "nan_wins_on_whichever_rank": Case(
        f"""HloModule extremes\n{plain("maximum", "f64")}{plain("minimum", "f64")}{plain("multiply", "c128")}
        ENTRY main {{
          x = f64[5] parameter(0)
          largest = f64[5] all-reduce(x), to_apply=maximum_f64
          smallest = f64[5] all-reduce(x), to_apply=minimum_f64
          last = f64[1] slice(x), slice={{[4:5]}}
          z = c128[1] complex(last, last)
          product = c128[1] all-reduce(z), to_apply=multiply_c128
          ROOT t = (f64[5], f64[5], c128[1]) tuple(largest, smallest, product)
        }}""",
        lambda rank: SPECIAL[rank],
        lambda x, rank: (x.max(0), x.min(0), (x[:, 4:] * (1 + 1j)).prod(0)),
    ),
    "broadcasts_and_several_operands": Case(
        f"""HloModule several\n{ADD}
        ENTRY main {{
          x = s32[4] parameter(0)
          y = s32[4] negate(x)
          first = s32[4] collective-broadcast(x), replica_groups={{}}
          some = s32[4] collective-broadcast(x), replica_groups={{{{2,0}},{{3}}}}
          sums = (s32[4], s32[4]) all-reduce(x, y), replica_groups={{{{0,1,2}},{{3}}}}, to_apply=add_s32
          swapped = (s32[4], s32[4]) all-to-all(x, y), replica_groups={{{{0,1}},{{3,2}}}}
          nothing = s32[4] collective-permute(x), source_target_pairs={{}}
          ROOT t = (s32[4], s32[4], (s32[4], s32[4]), (s32[4], s32[4]), s32[4])
            tuple(first, some, sums, swapped, nothing)
        }}""",
        integers,
        lambda x, rank: (
            x[0],
            [x[2], 0 * x[0], x[2], x[3]][rank],
            ((total := x[group(rank, [0, 1, 2], [3])].sum(0, dtype=np.int32)), -total),
            [(x[0], x[1]), (-x[0], -x[1]), (-x[3], -x[2]), (x[3], x[2])][rank],
            0 * x[0],
        ),
    ),
    "replicas_and_partitions": Case(
        """HloModule grid, replica_count=2, num_partitions=2
        ENTRY main {
          x = s32[1] parameter(0)
          replica = u32[] replica-id()
          partition = u32[] partition-id()
          a = s32[2] all-gather(x), replica_groups={{1,0}}, dimensions={0}
          b = s32[2] all-gather(x), replica_groups={{0},{1}}, channel_id=1, dimensions={0}
          c = s32[2] all-gather(x), replica_groups={{0,3},{2,1}}, channel_id=2, use_global_device_ids=true,
            dimensions={0}
          d = s32[1] collective-permute(x), source_target_pairs={{0,1}}
          start = (s32[1], s32[1]) collective-permute-start(x), source_target_pairs={{0,1}}, channel_id=3
          e = s32[1] collective-permute-done(start)
          ROOT t = (u32[], u32[], s32[2], s32[2], s32[2], s32[1], s32[1]) tuple(replica, partition, a, b, c, d, e)
        }""",
        lambda rank: np.int32([10 + rank]),
        lambda x, rank: (
            *(np.uint32(rank // 2), np.uint32(rank % 2)),
            *(x[group(rank, *each), 0] for each in ([[2, 0], [3, 1]], [[0, 1], [2, 3]], [[0, 3], [2, 1]])),
            *(np.int32([[0, 0, 10, 11][rank]]), np.int32([[0, 10, 0, 12][rank]])),
        ),
    ),
    "a_layout_that_a_bitcast_reads": Case(
        f"""HloModule layout\n{ADD}
        ENTRY main {{
          x = s32[2,3] parameter(0)
          y = s32[2,3]{{0,1}} all-reduce(x), to_apply=add_s32
          ROOT z = s32[6] bitcast(y)
        }}""",
        lambda rank: integers(rank, (2, 3)),
        lambda x, rank: x.sum(0, dtype=np.int32).T.ravel(),
    ),
    "stablehlo": Case(
        """module @grid attributes {mhlo.num_replicas = 2 : i32, mhlo.num_partitions = 2 : i32} {
          func.func @main(%x: tensor<4xi32>) -> (tensor<ui32>, tensor<4xi32>, tensor<4xi32>) {
            %id = stablehlo.partition_id : tensor<ui32>
            %difference = "stablehlo.all_reduce"(%x) ({
              ^bb0(%a: tensor<i32>, %b: tensor<i32>):
                %r = stablehlo.subtract %a, %b : tensor<i32>
                stablehlo.return %r : tensor<i32>
            }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<4xi32>) -> tensor<4xi32>
            %second = "stablehlo.collective_broadcast"(%x) {
              replica_groups = dense<[[1, 0]]> : tensor<1x2xi64>,
              channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>
            } : (tensor<4xi32>) -> tensor<4xi32>
            return %id, %difference, %second : tensor<ui32>, tensor<4xi32>, tensor<4xi32>
          }
        }""",
        integers,
        lambda x, rank: (np.uint32(rank % 2), x[rank % 2] - x[2 + rank % 2], x[rank | 1]),
    ),
}

if __name__ == "__main__":
    from mpi4py import MPI

    rank = MPI.COMM_WORLD.rank
    report(
        rank, {name: pyxla.compile(pyxla.parse(x.text), backend="mpi")(x.argument(rank)) for name, x in CASES.items()}
    )
