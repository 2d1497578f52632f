"""Times functions side by side, so that whatever else slows the machine slows them alike."""

import statistics
import time
from collections.abc import Callable

ROUNDS = 9
ROUND_SECONDS = 0.04
PAUSE_SECONDS = 0.02


def race(*calls: Callable[[], object]) -> list[float]:
    """For each call, the median over alternating rounds of its best time in the round, in seconds."""
    rounds = [[_best(call) for call in calls] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _best(call: Callable[[], object]) -> float:
    time.sleep(PAUSE_SECONDS)  # the other side's threads stop spinning
    times: list[float] = []
    deadline = time.perf_counter() + ROUND_SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)
