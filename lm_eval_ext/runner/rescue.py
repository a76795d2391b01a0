"""Finished work is written to the cache folder when a run fails, and the log says how to use it."""

import json
from collections.abc import Mapping, Sequence
from shlex import quote
from typing import Any

from lm_eval.api.model import CachingLM

from lm_eval_ext.logs import log
from lm_eval_ext.results.lm_eval_layout import to_lm_eval_results
from lm_eval_ext.results.task_result import TaskResult
from lm_eval_ext.results.writing import write_results
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.sources.files import write_text
from lm_eval_ext.sources.source import rescue_path


def save_answers(task_results: Sequence[TaskResult], model: Mapping[str, Any]) -> None:
    """Saves the tasks that have all their answers, as an unscored run."""
    path = rescue_path("results", ".json")
    write_results(to_lm_eval_results(task_results, {}, model, with_samples=False), path)
    tasks = dict.fromkeys(result.record.signature.task for result in task_results)
    commands = "\n".join(f"lm-eval-ext score {task} {quote(str(path))}" for task in tasks)
    log.warning("The answers are saved. To score them later: %s", commands)


def save_replies(client: ModelClient) -> None:
    """Saves the replies of a run without `--use_cache`, in a file that this flag reads."""
    # Opening a cache takes all the shards of a split model, and the others may be gone.
    if not client.cache.unsaved or client.distributor.size > client.distributor.replicas:
        return
    lm, stem, count = client.backend.lm, rescue_path("replies"), len(client.cache.unsaved)
    hook = lm.cache_hook
    store = CachingLM(lm, f"{stem}_rank0.db").dbdict
    lm.cache_hook = hook
    store.autocommit = store.conn.autocommit = False
    client.cache.save_in(store)
    store.commit()
    log.warning("%d replies are saved. To go on from them, run again with: --use_cache %s", count, quote(str(stem)))


def save_other_results(results: Mapping[str, Any]) -> None:
    """Saves the scores of the run's other tasks. Their configs are left out, since those can hold keys."""
    kept = {key: section for key, section in results.items() if key not in ("configs", "samples")}
    path = write_text(rescue_path("other_tasks", ".json"), json.dumps(kept, indent=2, default=str))
    log.warning("The other tasks' scores are saved in %s", path)
