"""The back end for `sglang`. It asks the engine itself, as lm-eval cuts a batch at its last request's stop strings."""

import asyncio
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lm_eval.models.utils import handle_stop_sequences

from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.backends.api_errors import ApiError
from lm_eval_ext.runner.backends.api_responses import read_response
from lm_eval_ext.runner.backends.constraints import json_schema, lark_grammar, unconstrained
from lm_eval_ext.runner.backends.continuous import ContinuousBackend, new_token_limit
from lm_eval_ext.runner.backends.request import Completion, Request


class SglangBackend(ContinuousBackend):
    def __init__(self, lm: Any) -> None:
        super().__init__(lm)
        self._engine = lm.model
        # For each request in the engine: its index, and the number of its tokens to score (None if it generates).
        self._running: dict[asyncio.Task[Any], tuple[int, int | None]] = {}
        # lm-eval's `max_length` falls back to 2,048 with current versions of SGLang.
        longest = self._engine.tokenizer_manager.max_req_input_len
        self._longest = min(lm._max_length or longest, longest)

    @property
    def name(self) -> str:
        return str(self.lm.model_args["model_path"])

    def _submit(self, index: int, request: Request) -> bool:
        tokens, scored = self._tokens(request)
        if (limit := new_token_limit(request, len(tokens), self._longest)) < 1:
            return False
        if request.continuation is None:
            arguments = {"sampling_params": self._sampling(request, limit)}
        else:
            # The first token from `logprob_start_len` on gets no log-probability.
            scoring: Any = {"return_logprob": True, "logprob_start_len": len(tokens) - scored - 1}
            arguments = {"sampling_params": {"temperature": 0, "max_new_tokens": 1}, **scoring}
        task = self._engine.loop.create_task(self._engine.async_generate(input_ids=tokens, **arguments))
        self._running[task] = (index, None if request.continuation is None else scored)
        return True

    def _step(self) -> Iterator[tuple[int, Completion]]:
        ended, _ = self._engine.loop.run_until_complete(asyncio.wait(self._running, return_when="FIRST_COMPLETED"))
        # Replies go before a failure, so that they are kept.
        for task in sorted(ended, key=lambda task: (task.exception() is not None, self._running[task][0])):
            index, scored = self._running.pop(task)
            try:
                completion = read_response(task.result())
            except (ValueError, TypeError, ApiError) as error:
                raise InputError(f"SGLang refuses this task's request: {error}") from error
            if scored is not None:
                logprob = sum(entry[0] for entry in task.result()["meta_info"]["input_token_logprobs"][1:])
                completion = replace(completion, text="", cut_off=False, logprob=logprob, tokens=max(scored, 1))
            yield index, completion

    def _abort(self) -> None:
        if self._running:
            for task in self._running:
                task.cancel()
            self._engine.loop.run_until_complete(asyncio.gather(*self._running, return_exceptions=True))
            self._running.clear()

    def _sampling(self, request: Request, limit: int) -> dict[str, Any]:
        settings = unconstrained(request.settings)
        del settings["max_gen_toks"]
        stop = handle_stop_sequences(list(settings.pop("until")), self.tokenizer.decode(self.lm.eot_token_id) or None)
        if (seed := settings.pop("seed", request.seed)) is not None:
            settings["sampling_seed"] = seed
        if (schema := json_schema(request.settings)) is not None:
            settings["json_schema"] = json.dumps(schema)
        elif grammar := lark_grammar(request.settings):
            if self.lm.model_args.get("grammar_backend") != "llguidance":
                raise InputError("This task constrains its replies. Add grammar_backend=llguidance to --model_args.")
            settings["ebnf"] = grammar
        return {**self.lm.modify_gen_kwargs(settings), "max_new_tokens": limit, "stop": stop}
