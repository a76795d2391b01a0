"""Reports the versions of the driver and the libraries, and flags combinations that are known not to work."""

import platform
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping

from lm_eval_ext.cli.doctor.finding import Finding
from lm_eval_ext.models.versions import installed

LIBRARIES = (
    "lm-eval-ext",
    "lm-eval",
    "torch",
    "transformers",
    "accelerate",
    "habana-bridge",
    "neural-compressor",
    "torchao",
    "deepspeed",
    "optimum-habana",
)
OLDEST = {"lm-eval": "0.4.13", "transformers": "4.55", "torch": "2.6", "accelerate": "1.5", "habana-bridge": "1.21"}
# What Intel ships with each release of the Gaudi software. Its documents differ on Neural Compressor.
SHIPPED: dict[tuple[int, ...], dict[str, tuple[str, ...]]] = {
    (1, 21): {"torch": ("2.6",), "neural-compressor": ("3.3", "3.4")},
    (1, 22): {"torch": ("2.7",), "neural-compressor": ("3.5", "3.6", "3.7")},
    (1, 23): {"torch": ("2.9",), "neural-compressor": ("3.5", "3.7")},
    (1, 24): {"torch": ("2.10", "2.11"), "neural-compressor": ("3.8",)},
}
DRIVER_SECONDS = 20


def check() -> Iterator[Finding]:
    versions = {library: found for library in LIBRARIES if (found := installed(library))}
    if shutil.which("hl-smi"):
        if driver := _driver():
            versions["driver"] = driver
        else:
            yield Finding("FAIL", "hl-smi reports no driver. Check the host, and start Docker with --runtime=habana.")
    listed = ", ".join(f"{library} {version}" for library, version in versions.items())
    yield Finding("ok", f"Python {platform.python_version()}, {listed}")
    yield from mismatches(versions)


def mismatches(versions: Mapping[str, str]) -> Iterator[Finding]:
    for library, oldest in OLDEST.items():
        if library in versions and _release(versions[library], 3) < _release(oldest, 3):
            yield Finding("FAIL", f"{library} {versions[library]} is older than {oldest}, the oldest supported.")
    if "optimum-habana" in versions and _release(versions.get("transformers", "")) != (4, 55):
        yield Finding("warn", "optimum-habana needs transformers 4.55, so optimum=true will not run.")
    bridge, driver = versions.get("habana-bridge"), versions.get("driver")
    if not bridge:
        if driver:
            yield Finding("FAIL", "The Gaudi driver is here, but Intel's PyTorch bridge is not. Use Intel's image.")
        return
    if driver and _release(bridge) > _release(driver):
        yield Finding("FAIL", f"Gaudi software {bridge} is newer than the driver, {driver}. Use an older image.")
    if "hpu" not in versions.get("torch", "hpu") and "git" not in versions["torch"]:
        yield Finding("note", f"torch {versions['torch']} is not Intel's build, which lazy mode needs.")
    for library, shipped in SHIPPED.get(_release(bridge), {}).items():
        if library in versions and _release(versions[library]) not in map(_release, shipped):
            problem = f"Gaudi software {bridge} goes with {library} {' or '.join(shipped)}, not {versions[library]}."
            yield Finding("warn", f"{problem} If pip replaced Intel's build, restore it.")
    if "hpu" not in versions.get("deepspeed", "hpu"):
        remedy = f"pip install git+https://github.com/HabanaAI/DeepSpeed.git@{'.'.join(bridge.split('.')[:2])}.0"
        yield Finding("warn", f"deepspeed {versions['deepspeed']} is not Habana's fork. Run: {remedy}")


def _driver() -> str | None:
    command = ["hl-smi", "-Q", "driver_version", "-f", "csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=DRIVER_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    found = re.search(r"^\s*(\d+\.\d+\S*)", answer.stdout, re.MULTILINE)
    return found[1] if found else None


def _release(version: str, parts: int = 2) -> tuple[int, ...]:
    """Returns a version's leading numbers. Vendors' versions, such as 1.21.0-ca59b5a, may break packaging's rules."""
    return tuple(map(int, re.findall(r"\d+", version)[:parts]))
