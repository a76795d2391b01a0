"""Has a task's judge review its answers. The judge is checked before the run, and loaded only after it."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from lm_eval_ext.api import Answer, BenchmarkTask, Conversation
from lm_eval_ext.logs import log
from lm_eval_ext.models.distributed.launch import alone
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.journal import RunJournal
from lm_eval_ext.runner.judge.connection import connect, guarded
from lm_eval_ext.runner.judge.model import JudgeModel
from lm_eval_ext.runner.progress import ItemProgress
from lm_eval_ext.sources.digests import digest


def review(
    task: BenchmarkTask[Any], items: Sequence[Any], answers: Sequence[Answer], journal: RunJournal, tested: Any = None
) -> Sequence[Answer]:
    """Returns the answers with the judge's part added. `tested` is the model that gave them, if it is still loaded."""
    if task.judge is None:
        return answers
    model = JudgeModel(task.judge)
    with guarded(model), ExitStack() as stack:
        model.check()
        if not model.remote:
            from lm_eval_ext.runner.judge.offload import offloaded

            stack.enter_context(offloaded(tested))
            stack.enter_context(_single_process())
        return _reviewed(task, items, answers, model, journal, tested)


def _reviewed(
    task: BenchmarkTask[Any],
    items: Sequence[Any],
    answers: Sequence[Answer],
    model: JudgeModel,
    journal: RunJournal,
    tested: Any,
) -> list[Answer]:
    """Only this function holds the loaded judge, so its memory is free again before the tested model is put back."""
    client = ModelClient(model.load(beside=tested), single_process=True)
    context = connect(client)
    context = replace(context, model_name=model.name + (",constrained" if context.supports_grammar else ""))
    log.info("Judging %d answers with %s", len(items), context.model_name)
    work = ["ratings", client.identity, digest(answers)]
    ratings = journal.open(f"The judge of {task.spec.name}", work, client.backend.verifies_weights)

    def rated(item: Any, answer: Answer, progress: ItemProgress) -> Conversation[Answer]:
        reviewed = yield from task.review(item, answer, context)
        progress.add_item(replayed=False)
        return reviewed

    with ItemProgress(len(items), "Judging") as progress:
        return client.converse((rated(*pair, progress) for pair in zip(items, answers, strict=True)), ratings)


@contextmanager
def _single_process() -> Iterator[None]:
    """Hides the launcher, since only the first rank judges. The judge would shard itself and wait for the others."""
    # Accelerate remembers the launcher once it has seen it.
    accelerate = sys.modules.get("accelerate.state") if "WORLD_SIZE" in os.environ else None
    shared = [accelerate.PartialState._shared_state, accelerate.AcceleratorState._shared_state] if accelerate else []
    before = [dict(state) for state in shared]
    for state in shared:
        state.clear()
    try:
        with alone():
            yield
    finally:
        for state, saved in zip(shared, before, strict=True):
            state.clear()
            state.update(saved)
