"""When a run fails, writes what can already be used without the model to the cache folder, and logs how to use it."""

import json
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lm_eval_ext.catalog import TaskDefinition
from lm_eval_ext.logs import log
from lm_eval_ext.results.lm_eval_layout import to_lm_eval_results
from lm_eval_ext.results.task_result import TaskResult
from lm_eval_ext.results.writing import write_results
from lm_eval_ext.runner.journal import RESUME_VARIABLE
from lm_eval_ext.runner.redaction import HIDDEN, redact
from lm_eval_ext.sources.files import write_text
from lm_eval_ext.sources.source import rescue_path


def save_answers(answered: Sequence[tuple[TaskDefinition, TaskResult]], model: Mapping[str, Any]) -> None:
    """Saves the tasks that have all their answers, as an unscored run."""
    if not answered:
        return
    path = rescue_path("results", ".json")
    with suppress(OSError):  # The failure that ended the run matters more than this one.
        write_results(to_lm_eval_results([result for _, result in answered], {}, model, with_samples=False), path)
        commands = "\n".join(dict.fromkeys(_score_command(definition, result, path) for definition, result in answered))
        note = f"\nPut each key back in place of {HIDDEN}." if HIDDEN in commands else ""
        log.warning("The answers are saved. To score them without the model:\n%s%s", commands, note)


def save_other_results(results: Mapping[str, Any]) -> None:
    """Saves the scores of the run's other tasks. Their configs are left out, since those can hold keys."""
    kept = {key: section for key, section in results.items() if key not in ("configs", "samples")}
    with suppress(OSError):
        path = write_text(rescue_path("other_tasks", ".json"), json.dumps(kept, indent=2, default=str))
        log.warning("The other tasks' scores are saved in %s", path)


def _score_command(definition: TaskDefinition, result: TaskResult, path: Path) -> str:
    """Returns the command that scores as the run would have. It names the options that no signature holds."""
    signed = {*result.record.signature.options, "data_dir", "thinking_tokens", "date"}
    unsigned = redact({key: value for key, value in definition.options.items() if key not in signed})
    options = [
        f"--option={key}={v if isinstance(v, str) else json.dumps(v, default=str)}" for key, v in unsigned.items()
    ]
    resume = f"{RESUME_VARIABLE}=1 " if "judge" in unsigned or "judge_args" in unsigned else ""
    task = [definition.name, f"--include-path={definition.file.parent}"] if definition.file else [definition.base]
    return resume + shlex.join(["lm-eval-ext", "score", task[0], str(path), *task[1:], *options])
