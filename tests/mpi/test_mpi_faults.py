import os
import re
import subprocess
import sys

import pytest
import ranks


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    by_rank = ranks.collect(3, "fault_cases.py", folder, PYXLA_CACHE_DIR=str(folder / "cache"))
    return lambda name: [each.get(name) for each in by_rank]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("other constant", r"ArgumentError: .*different programs: rank 0, 1 compiles total.*; rank 2 compiles total"),
        ("other shape", r"rank 0, 2 compiles total\(f32\[2\]\) .*; rank 1 compiles total\(f32\[3\]\)"),
        ("wrong size", r"ArgumentError: %z .* is for 2 rank\(s\), not 3"),
        ("other call", "rank 0 calls total.*; rank 1, 2 calls total"),
        ("compile against call", "rank 0 compiles total.*; rank 1, 2 calls total"),
        ("bad option on one", "ArgumentError: .*there is no target 'vax'"),
        ("no compiler", "CompileError: .*no-such-compiler"),
        ("bad comm", "ArgumentError: comm must be an mpi4py intracommunicator"),
    ],
)
def test_every_rank_gets_the_error(seen, name, message):
    for each in seen(name):
        assert re.search(message, each)


def test_such_an_error_harms_neither_donated_arguments_nor_later_calls(seen):
    assert seen("donated")[0] == [1, 0]
    assert seen("afterwards") == [[6, 0]] * 3


def test_a_rank_whose_argument_needs_a_copy_answers_one_roll_call_like_the_others(seen):
    assert seen("strided on one") == [[6, 0]] * 3


def test_one_rank_of_a_machine_builds_a_program_and_only_once(seen):
    assert seen("builds of one program") == [1, 0, 0]


def test_a_program_runs_on_the_communicator_that_it_is_given(seen):
    assert seen("own communicator") == [[4, 0], [2, 0], [4, 0]]


def test_freeing_a_communicator_frees_those_made_from_it(seen):
    assert all(each <= 4 for each in seen("communicators left of 10"))


def test_a_program_outlives_its_communicator(seen):
    assert seen("call after free") == [[6, 0]] * 3


def test_a_programs_messages_never_meet_the_users(seen):
    assert seen("user's message") == [([source, 0], [7, 7]) for source in (3, 1, 2)]


def test_threads_take_turns(seen):
    assert seen("threads") == [[6] * 20] * 3


def test_a_profile_shows_the_collectives(seen):
    assert all("pyxla_mpi_all_reduce" in each for each in seen("profile"))


def test_one_rank_can_look_into_a_program_without_the_others(seen):
    output_bytes, stages = seen("explained")[0]
    assert output_bytes == 8 and "MPI_Allreduce" in stages


@pytest.mark.parametrize("name", ["left", "still left"])
def test_calling_after_a_rank_has_exited_is_an_error(seen, name):
    assert all(each.startswith("ExecutionError: rank 1 has exited") for each in seen(name)[::2])


@pytest.mark.parametrize(
    ("runner", "way", "message"),
    [
        ((), "raise", "the script broke"),
        ((), "callback", "the callback broke"),
        ((), "exit", "rank 1 has exited"),
        ((), "exit at once", "rank 1 has exited"),
        ((), "raise at once", "(?s)the script broke.*rank 1 has exited"),
        ((), "finalize", "rank 1 has exited"),
        ((), "kill", "(?i)signal"),
        (("-m", "mpi4py"), "exit", ""),
    ],
)
def test_a_rank_that_stops_ends_the_job(runner, way, message):
    job = ranks.python(2, *runner, ranks.HERE / "fatal_cases.py", way)
    assert job.returncode != 0
    assert re.search(message, job.stdout) and "went on" not in job.stdout, job.stdout


ALONE = """
import sys, numpy, pyxla
if sys.argv[1:]:
    sys.modules["mpi4py"] = None
text = "HloModule m\\nENTRY m { x = s32[1] parameter(0)\\n ROOT y = s32[1] all-gather(x), dimensions={0} }"
print(pyxla.compile(pyxla.parse(text), backend="mpi")(numpy.int32([7])))
"""


def alone(*arguments, **environment):
    command, environment = [sys.executable, "-c", ALONE, *arguments], {**os.environ, **ranks.SETTINGS, **environment}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=ranks.SECONDS)


def test_one_process_needs_no_mpi():
    assert alone("without mpi4py").stdout == "[7]\n"


def test_several_processes_without_mpi_do_not_each_run_alone():
    assert "several ranks need mpi4py" in alone("without mpi4py", PMI_SIZE="2").stderr


def test_a_launcher_that_did_not_join_its_processes_is_noticed():
    ranks.require_library()
    assert "2 processes were started, but each is alone" in alone(SLURM_STEP_NUM_TASKS="2").stderr
