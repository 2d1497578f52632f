"""Turns loop nests into statements for one target: loop order, SIMD vectors, unrolling, tiles and tasks.

width.py       how wide the vectors of a whole program are
effort.py      how much code each kernel is worth, by the trip counts of trips.py
rows.py        the nests of one task of a row fusion; prefetch.py has them fetch the next task's rows
normalize.py   the variables that a nest is best written in
matmul/        a contraction that fills tiles, as a blocked GEMM
choice.py      for any other nest, its vectors and unroll factors, by the estimates of costs.py
general.py     writes such a nest, with the help of loops.py, reductions.py and interleave.py
scratch.py     a kernel's working space
"""
