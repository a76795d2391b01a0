"""The `lm-eval-ext` command. Exit status: 0 fine, 1 a regression, 2 bad input, 3 inconclusive."""

import logging
from importlib import import_module
from typing import Any

import click

from lm_eval_ext import __version__
from lm_eval_ext.errors import InputError
from lm_eval_ext.gc_tuning import tune_gc

COMMANDS = (
    "tasks",
    "estimate",
    "fetch",
    "doctor",
    "score",
    "export",
    "execute",
    "grade",
    "baseline",
    "compare",
    "report",
)


class Commands(click.Group):
    """Imports a command's module, which has the command's name, only when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return getattr(import_module(f"{__package__}.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="lm-eval-ext")
def main() -> None:
    """List and fetch benchmarks, score saved answers, and compare and report lm-eval runs.

    \b
    Models run through lm-eval itself:
      lm_eval --model gaudi_hf --tasks shopping_mmlu_skill1 --output_path run
      lm-eval-ext report run --output report.html
    """
    tune_gc()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lm_eval.ext").setLevel(logging.INFO)
