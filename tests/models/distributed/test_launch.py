import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.distributed import launch

pytestmark = pytest.mark.usefixtures("own_folders")
# Each rank notes its process id, and goes on once all have.
RANK = """
import json, os, pathlib, sys, time
rank = int(os.environ["RANK"])
pathlib.Path(f"{os.getpid()}.pid").touch()
while len(list(pathlib.Path().glob("*.pid"))) < int(os.environ["WORLD_SIZE"]):
    time.sleep(0.01)
"""


def start(script, count, *arguments):
    """The launcher gets a process of its own, because it installs signal handlers."""
    Path("job.py").write_text(RANK + script)
    code = f"import sys, {launch.__name__} as launch; sys.exit(launch.run_ranks('job', sys.argv[1:], {count}))"
    return subprocess.Popen([sys.executable, "-c", code, *arguments], stderr=subprocess.PIPE, text=True)


def living_ranks():
    return [path.stem for path in Path().glob("*.pid") if psutil.pid_exists(int(path.stem))]


def test_each_rank_learns_its_place_and_gets_its_arguments_and_a_share_of_the_threads():
    os.environ.pop("OMP_NUM_THREADS", None)
    arguments = ["--run", "", "until=$$", "${local_rank}"]
    names = ["LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "OMP_NUM_THREADS"]
    job = start(
        f"pathlib.Path(str(rank)).write_text(json.dumps([*map(os.getenv, {names}), *sys.argv[1:]]))", 3, *arguments
    )
    assert (job.communicate()[1], job.returncode) == ("", 0)
    threads = str(max(1, len(psutil.Process().cpu_affinity()) // 3))
    found = [json.loads(Path(str(rank)).read_text()) for rank in range(3)]
    assert found == [[str(rank), "3", "127.0.0.1", threads, *arguments] for rank in range(3)]


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [("raise SystemExit(2)", 2, "Rank 1 ended with status 2"), ("os.kill(os.getpid(), 9)", 137, "killed by SIGKILL")],
)
def test_a_rank_that_dies_ends_the_others(failure, status, message):
    job = start(f"if rank: {failure}\ntime.sleep(300)", 2)
    errors = job.communicate()[1]
    assert job.returncode == status
    assert message in errors and "Traceback" not in errors
    assert not living_ranks()


def test_stopping_the_launcher_ends_its_ranks():
    job = start("time.sleep(300)", 2)
    while len(living_ranks()) < 2 and job.poll() is None:
        time.sleep(0.05)
    job.terminate()
    assert "Traceback" not in job.communicate()[1]
    assert job.returncode == 143 and not living_ranks()


def test_a_mistyped_number_of_ranks_starts_none():
    with pytest.raises(InputError, match="at most 64 ranks"):
        launch.run_ranks("job", [], 8000)
