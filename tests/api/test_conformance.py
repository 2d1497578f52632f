import numpy as np
import pytest

import pyxla
from pyxla import registry
from pyxla.plugin import Backend
from pyxla.testing import CASES, check_backend


@pytest.mark.parametrize("case", CASES)
def test_our_backends_conform(backend, case):
    check_backend(backend, case)


def wrong_number(program, leaves):
    return [each + np.float32(0.001) for each in program(*leaves)]


def wrong_type(program, leaves):
    return [each.astype(np.float64) for each in program(*leaves)]


def overwritten_argument(program, leaves):
    results = program(*leaves)
    leaves[0][...] = 0
    return results


def result_in_reused_storage(program, leaves, storage=np.zeros((3, 5), np.float32)):  # noqa: B008
    (storage[...],) = program(*leaves)
    return [storage]


def assumed_contiguous(program, leaves):
    return program(np.lib.stride_tricks.as_strided(leaves[0], (3, 5), (20, 4)))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (wrong_number, "plain arguments: result 0"),
        (wrong_type, r"is float64\[3, 5\]"),
        (overwritten_argument, "not donated has changed"),
        (result_in_reused_storage, "plain arguments"),
        (assumed_contiguous, "strided"),
    ],
)
def test_a_faulty_backend_is_caught(fault, message, monkeypatch):
    interpreter = registry.backend("interpreter")
    faulty = Backend("faulty", lambda module: lambda *leaves: fault(interpreter.compile(module), leaves))
    monkeypatch.setattr(registry, "backend", {"interpreter": interpreter, "faulty": faulty}.get)
    with pytest.raises(AssertionError, match=message):
        check_backend("faulty", "layouts")


def test_an_unknown_case_is_refused():
    with pytest.raises(pyxla.ArgumentError, match="CASES"):
        check_backend("interpreter", "absent")
