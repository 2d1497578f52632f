"""Every recorded model gives what TensorFlow gave, call after call."""

import pytest
from recording import NAMES, Recording

import pyxla


@pytest.mark.parametrize("name", NAMES)
def test_a_model_gives_tensorflows_results(name, backend, tmp_path):
    recording = Recording(name, tmp_path)
    recording.replay(recording.load(), backend)


def test_a_loop_with_a_known_number_of_steps_stores_no_more_than_those(tmp_path):
    recording = Recording("control", tmp_path)
    outputs = [name for name in recording.options["outputs"] if name.startswith("recurrence/")]
    module = recording.load(outputs=outputs)
    instructions = [each for computation in module.computations for each in computation.instructions]
    # x is [4,2,3]. The weights, [3,3], are the same at every step and so are not stacked.
    assert max(each.shape.size for each in instructions) == 4 * 2 * 3
    assert "custom-call" not in {each.opcode for each in instructions}, "every index is known to be in range"


@pytest.mark.parametrize("name", ["control", "old_control"])
def test_a_stack_that_overflows_fails_the_call(name, backend, tmp_path):
    recording = Recording(name, tmp_path)
    outputs = [each for each in recording.options["outputs"] if each.startswith("steps_from_input/")]
    recording.replay(recording.load(outputs=outputs, max_iterations=3), "interpreter")
    with pytest.raises(pyxla.ExecutionError, match="larger max_iterations="):
        recording.replay(recording.load(outputs=outputs, max_iterations=2), backend)
