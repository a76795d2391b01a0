import sys
from pathlib import Path

import psutil
import pytest

from lm_eval_ext.errors import InputError
from lm_eval_ext.models.distributed import launch

pytestmark = pytest.mark.usefixtures("own_folders")
RANK = "import os, signal, time, pathlib; rank = int(os.environ['RANK'])\n"


def test_each_rank_learns_its_place():
    script = RANK + "pathlib.Path(str(rank)).write_text(os.environ['LOCAL_RANK'] + '/' + os.environ['WORLD_SIZE'])"
    assert launch.run_ranks([sys.executable, "-c", script], 3) == 0
    assert [Path(str(rank)).read_text() for rank in range(3)] == ["0/3", "1/3", "2/3"]


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [("raise SystemExit(2)", 2, "Rank 1 ended with status 2"), ("os.kill(os.getpid(), 9)", 137, "killed by SIGKILL")],
)
def test_a_rank_that_dies_ends_the_others(monkeypatch, capfd, failure, status, message):
    monkeypatch.setattr(launch, "GRACE_SECONDS", 0.2)
    before = set(psutil.Process().children())
    script = RANK + f"signal.signal(signal.SIGTERM, signal.SIG_IGN)\nif rank: {failure}\ntime.sleep(3600)"
    assert launch.run_ranks([sys.executable, "-c", script], 2) == status
    assert message in capfd.readouterr().err
    assert set(psutil.Process().children()) <= before


def test_a_mistyped_number_of_ranks_starts_none():
    with pytest.raises(InputError, match="at most 64 ranks"):
        launch.run_ranks(["false"], 8000)
