"""The back end for `vllm` and `vllm-vlm`. It steps the engine itself, as lm-eval returns only a whole batch's texts."""

from collections.abc import Iterator
from typing import Any
from uuid import uuid4

from lm_eval.models.utils import resize_image

from lm_eval_ext.errors import InputError
from lm_eval_ext.results.usage import Usage
from lm_eval_ext.runner.backends.constraints import lark_grammar, unconstrained
from lm_eval_ext.runner.backends.continuous import ContinuousBackend, new_token_limit
from lm_eval_ext.runner.backends.request import Completion, Request


def refuse_data_parallel(size: int) -> None:
    if size > 1:
        raise InputError(
            "With data_parallel_size, lm-eval loads the model again for every turn of a dialogue. Start "
            f"`vllm serve MODEL --data-parallel-size {size}` instead, and use --model "
            "local-completions --model_args model=MODEL,base_url=http://HOST:8000/v1/completions,num_concurrent=256"
        )


class VllmBackend(ContinuousBackend):
    def __init__(self, lm: Any) -> None:
        refuse_data_parallel(lm.data_parallel_size)
        super().__init__(lm)
        self._engine = lm.model.llm_engine
        # For each request in the engine: its index, and the number of its tokens to score (None if it generates).
        self._running: dict[str, tuple[int, int | None]] = {}
        # The number of tokens that images add to a prompt, for each combination of image sizes.
        self._image_tokens: dict[tuple[Any, ...], int] = {}

    def describe(self) -> dict[str, Any]:
        import vllm

        dtype = str(self._engine.model_config.dtype).removeprefix("torch.")
        return {**super().describe(), "dtype": dtype, "engine": f"vllm {vllm.__version__}"}

    def _submit(self, index: int, request: Request) -> bool:
        from vllm.exceptions import VLLMValidationError

        tokens, scored = self._tokens(request)
        prompt: dict[str, Any] = {"prompt_token_ids": tokens}
        length = len(tokens)
        if request.images:
            sides = (self.lm.image_width, self.lm.image_height, self.lm.image_max_side)
            images = [resize_image(image.load(), *sides) for image in request.images]
            prompt["multi_modal_data"] = {"image": images}
            length += self._added_by(images, request.context)
        if (limit := new_token_limit(request, length, self.lm.max_length)) < 1:
            return False
        name = uuid4().hex
        try:
            self._engine.add_request(name, prompt, self._sampling(request, limit), lora_request=self.lm.lora_request)
        except (VLLMValidationError, ValueError, TypeError) as error:
            raise InputError(f"vLLM refuses this task's request: {error}") from error
        self._running[name] = (index, None if request.continuation is None else scored)
        return True

    def _step(self) -> Iterator[tuple[int, Completion]]:
        for output in self._engine.step():
            if output.finished:
                index, scored = self._running.pop(output.request_id)
                yield index, _completion(output, scored)

    def _abort(self) -> None:
        if self._running:
            self._engine.abort_request(list(self._running))
            self._running.clear()

    def _sampling(self, request: Request, limit: int) -> Any:
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        final = RequestOutputKind.FINAL_ONLY
        if request.continuation is not None:
            return SamplingParams(temperature=0, prompt_logprobs=1, max_tokens=1, detokenize=False, output_kind=final)
        eos = self.tokenizer.decode(self.lm.eot_token_id) or None
        settings, stop, _ = self.lm.modify_gen_kwargs({"seed": request.seed, **unconstrained(request.settings)}, eos)
        # vLLM keeps the grammar library of its first constrained request, so schemas go to llguidance as well.
        if grammar := lark_grammar(request.settings):
            settings["structured_outputs"] = StructuredOutputsParams(grammar=grammar)
        return SamplingParams(max_tokens=limit, stop=stop, output_kind=final, **settings)

    def _added_by(self, images: list[Any], text: str) -> int:
        sizes = tuple(image.size for image in images)
        if sizes not in self._image_tokens:
            options = self.lm.model_args.get("mm_processor_kwargs") or {}
            processed = self.lm.processor(text=[text], images=[images], **options)
            self._image_tokens[sizes] = len(processed["input_ids"][0]) - len(self.lm.tok_encode(text))
        return self._image_tokens[sizes]


def _completion(output: Any, scored: int | None) -> Completion:
    reply, prompt = output.outputs[0], output.prompt_token_ids
    if reply.finish_reason in ("error", "abort"):
        raise InputError(f"vLLM ended a request with '{reply.finish_reason}'. Its log above gives the cause.")
    cached = output.num_cached_tokens or 0
    if scored is None:
        return Completion(
            reply.text, reply.finish_reason == "length", usage=Usage(len(prompt), cached, len(reply.token_ids))
        )
    # The continuation is found from the end, as the engine has put the images' tokens into the prompt.
    positions = range(len(prompt) - scored, len(prompt))
    logprob = sum(output.prompt_logprobs[position][prompt[position]].logprob for position in positions)
    return Completion(logprob=logprob, tokens=max(scored, 1), usage=Usage(len(prompt), cached))
