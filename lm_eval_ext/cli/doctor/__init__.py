from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from lm_eval_ext.cli.doctor.finding import Finding
from lm_eval_ext.errors import InputError

COLOURS = {"ok": "green", "note": None, "warn": "yellow", "FAIL": "red"}


@click.command()
@click.argument("benchmarks", nargs=-1)
@click.option("--data-dir", type=click.Path(exists=True, path_type=Path), metavar="DIR", help="Check every task in it.")
@click.option("--model-args", "--model_args", default="", metavar="K=V,...", help="gaudi_hf's, for the self-check.")
@click.option("--device", help="Instead of the best one found.")
@click.option("--no-model", is_flag=True, help="Skip the self-check, which loads a model.")
def doctor(
    benchmarks: tuple[str, ...], data_dir: Path | None, model_args: str, device: str | None, no_model: bool
) -> None:
    """Check the software, devices and data, then a small model's scoring.

    With BENCHMARKS or --data-dir, it checks only the data. It exits with status 2 if a check fails.

    \b
    Examples:
      lm-eval-ext doctor
      lm-eval-ext doctor --model-args pretrained=Qwen/Qwen2.5-7B-Instruct,hpu_mode=lazy
      lm-eval-ext doctor reform --data-dir ReForm-Eval-Data
    """
    from lm_eval_ext.cli.doctor import data, hardware, software

    if benchmarks or data_dir:
        failures = _section("Data", lambda: data.check(benchmarks, data_dir))
    else:
        from lm_eval.utils import simple_parse_args_string

        arguments: dict[str, Any] = {"device": device} | simple_parse_args_string(model_args)
        failures = _section("Software", software.check)
        unusable = _section("Devices", lambda: hardware.check(arguments["device"], arguments.get("hpu_mode")))
        failures += unusable + _section("Data", lambda: data.check((), None))
        if not (no_model or unusable):
            failures += _section("Self-check", lambda: _self_check(arguments))
    if failures:
        raise InputError(f"{failures} of the checks failed.")


def _self_check(arguments: dict[str, Any]) -> Iterable[Finding]:
    from lm_eval_ext.cli.doctor import model

    return model.check(arguments)


def _section(title: str, check: Callable[[], Iterable[Finding]]) -> int:
    """Print a check's findings as they come, and return the number of failures."""

    def findings() -> Iterable[Finding]:
        try:
            yield from check()
        except InputError as error:
            yield Finding("FAIL", str(error))
        except Exception as error:  # A broken installation fails in any way, and the other checks still help.
            yield Finding("FAIL", f"{type(error).__name__}: {error}")

    click.secho(title, bold=True)
    failures = 0
    for finding in findings():
        level = click.style(f"{finding.level:4}", fg=COLOURS[finding.level])
        click.echo(f"  {level}  " + finding.text.replace("\n", "\n" + " " * 8))
        failures += finding.level == "FAIL"
    return failures
