"""Each rank's share of its machine's cores, so that between them the ranks start no more threads than it has."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from pyxla.provisional import system
from pyxla_mpi.launch import local_ranks

Cores = frozenset[int]


def own_cores() -> Cores:
    """Those that this process may run on."""
    return system.allowed_cores()


def own_threads(neighbours: Sequence[Cores]) -> int:
    """`neighbours` has the cores of each rank on this machine that is known, this one included."""
    own = own_cores()
    # The launcher, which is the parent, may run on all that the job has. A quota is for the whole job too.
    quota = system.available_cores()
    machine = quota if quota < len(own) else len(system.allowed_cores(os.getppid()).union(*neighbours))
    return fair_share(own, neighbours, machine, local_ranks())


def fair_share(own: Cores, neighbours: Sequence[Cores], machine: int, ranks: int) -> int:
    """Each core counts in equal parts for the ranks that may run on it.

    The `machine` may have more `ranks` than these neighbours, in other communicators, and they get their part too.
    """
    claims = Counter(core for cores in neighbours for core in cores)
    share = int(sum(Fraction(1, claims[core]) for core in own))
    if ranks > len(neighbours) or machine < len(claims):
        share = min(share, machine // max(ranks, len(neighbours)))
    return max(share, 1)
