"""Counts what a run would send to a model, with a tokenizer in the model's place."""

import os
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lm_eval.api.model import LM

from lm_eval_ext.catalog import TaskDefinition
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.customisation import Customiser
from lm_eval_ext.runner.progress import ItemProgress
from lm_eval_ext.runner.selected_task import SelectedTask
from lm_eval_ext.runner.task_run import TaskRun

_TOKEN_BYTES = array("I").itemsize


@dataclass
class CostEstimate:
    items: int = 0
    # The tokens of each request's prompt, packed as bytes.
    prompts: list[bytes] = field(default_factory=list)
    max_output_tokens: int = 0
    # Some prompts follow earlier replies, which were taken to be empty.
    has_follow_ups: bool = False

    @property
    def prompt_tokens(self) -> int:
        return sum(map(len, self.prompts)) // _TOKEN_BYTES


class TokenizerOnlyLM(LM):
    """Answers every request with nothing, and notes its tokens."""

    SUPPORTS_GRAMMAR = MULTIMODAL = True

    def __init__(self, tokenizer: Any, estimate: CostEstimate) -> None:
        super().__init__()
        self.tokenizer, self.estimate, self.calls = tokenizer, estimate, 0

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        self._note([request.args[0] for request in requests])
        self.estimate.max_output_tokens += sum(request.args[1]["max_gen_toks"] for request in requests)
        return [""] * len(requests)

    def loglikelihood(self, requests: Sequence[Any]) -> list[tuple[float, bool]]:
        self._note([request.args[0] + request.args[1] for request in requests])
        return [(0.0, False)] * len(requests)

    loglikelihood_rolling = loglikelihood

    def _note(self, texts: list[str]) -> None:
        encodable = [text.encode(errors="replace").decode() for text in texts]
        for start in range(0, len(texts), 1024):
            encoded = self.tokenizer(encodable[start : start + 1024], add_special_tokens=False, verbose=False)
            self.estimate.prompts += [array("I", tokens).tobytes() for tokens in encoded["input_ids"]]


def estimate_task(definition: TaskDefinition, tokenizer: Any, arguments: Mapping[str, Any]) -> CostEstimate:
    """Holds the task's conversations with empty replies. `arguments` are those of lm-eval's `simple_evaluate`."""
    estimate = CostEstimate()
    selected = SelectedTask(
        definition,
        definition.load(),
        Customiser(definition.customisations),
        generation_overrides={**definition.generation_overrides, **arguments["gen_kwargs"]},
        fewshot=arguments["num_fewshot"] or definition.num_fewshot or 0,
        seed=1234,
        predict_only=True,
        optional=False,
    )
    client = ModelClient(TokenizerOnlyLM(tokenizer, estimate))
    unused = {"samples": None, "system_instruction": None, "log_samples": False, "write_out": False}
    task_run = TaskRun(selected, client, {**unused, "fewshot_as_multiturn": True, **arguments}, None, None)
    driver = client.driver()
    with ItemProgress(len(task_run.items), definition.name, shown=False) as progress:
        task_run.start(driver, progress, lambda answers: None)
        driver.run()
    estimate.items, estimate.has_follow_ups = len(task_run.items), task_run.has_follow_ups
    return estimate


def distinct_tokens(prompts: Iterable[bytes]) -> int:
    """Returns how many tokens a model with a prefix cache computes: each shared prefix counts once."""
    total, previous = 0, b""
    for prompt in sorted(prompts):
        total += len(prompt) // _TOKEN_BYTES - len(os.path.commonprefix([previous, prompt])) // _TOKEN_BYTES  # noqa: RUF071
        previous = prompt
    return total
