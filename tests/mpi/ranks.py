"""Starting real ranks, on this machine alone."""

import functools
import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
SECONDS = 300  # after which a job counts as hanging

SETTINGS = {
    # Open MPI: as any user, on any number of cores, through shared memory, and without spinning.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    # MPICH
    "HYDRA_IFACE": "lo",
    "UCX_TLS": "self,sm",
}


def skip(reason):
    import pytest  # which the ranks, who import this file too, have no use for

    pytest.skip(reason)


def tool(name):
    """An MPI that came as a wheel is beside Python, and mpi4py prefers it."""
    found = shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]))
    return found or skip(f"there is no {name}: install openmpi-bin and libopenmpi-dev, or the mpich wheel")


@functools.cache
def _has_library():
    script = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI"
    return subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def require_library():
    if not _has_library():
        skip("mpi4py is missing, or finds no MPI library")


def launch(count, *command, **environment):
    """The finished job, with its standard error in `stdout` too."""
    job = subprocess.Popen(
        [tool("mpiexec"), "-n", str(count), *map(str, command)],
        env={**os.environ, **SETTINGS, **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    try:
        output = job.communicate(timeout=SECONDS)[0]
    except subprocess.TimeoutExpired:
        job.send_signal(signal.SIGTERM)  # which it passes on to the ranks
        raise AssertionError(f"the job hangs:\n{job.communicate(timeout=60)[0]}") from None
    return subprocess.CompletedProcess(job.args, job.returncode, output)


def python(count, *arguments, **environment):
    require_library()
    return launch(count, sys.executable, *arguments, **environment)


def collect(count, script, folder, **environment):
    """What a script of this folder passed to `report`, by rank."""
    job = python(count, HERE / script, folder, **environment)
    assert job.returncode == 0, job.stdout
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(count)]


def report(rank, findings):
    Path(sys.argv[1], f"{rank}.pickle").write_bytes(pickle.dumps(findings))
