"""The compose file, as Docker Compose reads it. No image is built."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

COMPOSE = Path(__file__).parents[1] / "docker/compose.yaml"


@pytest.fixture(scope="module")
def services():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and subprocess.run([*command, "version"], capture_output=True).returncode == 0:
            environment = {"PATH": os.environ["PATH"], "HOME": str(Path.home()), "HF_TOKEN": "from-the-caller"}
            resolved = subprocess.check_output([*command, "-f", COMPOSE, "config", "--format=json"], env=environment)
            return json.loads(resolved)["services"]
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs Docker Compose 2 or later")


def test_every_service_gets_the_cards_the_caches_and_the_token(services):
    assert services.keys() == {"doctor", "single", "fp8", "eight"}
    for service in services.values():
        assert (service["runtime"], service["ipc"], service["cap_add"]) == ("habana", "host", ["sys_nice"])
        variables = {"HABANA_VISIBLE_DEVICES": "all", "OMPI_MCA_btl_vader_single_copy_mechanism": "none"}
        assert service["environment"].items() >= (variables | {"HF_TOKEN": "from-the-caller"}).items()
        dockerfile = Path(service["build"]["context"], service["build"]["dockerfile"]).read_text()
        assert all(volume["target"] in dockerfile for volume in service["volumes"])
        assert all(f"ARG {name}={value}\n" in dockerfile for name, value in service["build"]["args"].items())


@pytest.mark.parametrize(
    ("name", "options"), [("single", {}), ("fp8", {"fp8": True}), ("eight", {"tensor_parallel": 8, "fp8": False})]
)
def test_lm_eval_accepts_each_command(services, monkeypatch, name, options):
    from lm_eval._cli import HarnessCLI

    monkeypatch.setattr(sys, "argv", list(services[name]["command"]))
    parsed = HarnessCLI().parse_args()
    assert parsed.model_args.pop("pretrained")
    assert (parsed.model, parsed.device, parsed.model_args) == ("gaudi_hf", "hpu", options)
