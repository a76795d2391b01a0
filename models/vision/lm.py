"""Adds requests with images to `gaudi_hf`. With a text-only checkpoint, `VisionLM` behaves as `EngineLM` does."""

import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.models.utils import normalize_gen_kwargs
from PIL.Image import Image
from tqdm import tqdm
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.models import hf_generation
from lm_eval_ext.models.engine.prompt import PromptImage, TokenPrompt
from lm_eval_ext.models.engine_lm import EngineLM
from lm_eval_ext.models.eval_mode import eval_mode
from lm_eval_ext.models.generation_result import GenerationResult
from lm_eval_ext.models.hf_generation import Arguments
from lm_eval_ext.models.loading.tokenizer import follow_tokenizer_file
from lm_eval_ext.models.vision import hf_path
from lm_eval_ext.models.vision.features import FeatureCache, image_features, image_token_id, reuse_image_features
from lm_eval_ext.models.vision.prompts import PLACEHOLDER, PromptEncoder, image_hash


def _images(arguments: Arguments) -> Sequence[Image]:
    return arguments[2]["visual"] if len(arguments) > 2 else ()


def has_vision(config: Any) -> bool:
    whole = MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.get(config.model_type)
    # A language model that was saved alone can keep the whole model's configuration.
    alone = any(name.endswith("ForCausalLM") and name != whole for name in config.architectures or ())
    return whole is not None and not alone


class VisionLM(EngineLM):
    MULTIMODAL = False
    processor: Any = None

    def __init__(
        self,
        *args: Any,
        vision: bool = True,
        image_max_side: int | None = None,
        min_pixels: int | None = None,
        max_pixels: int | None = None,
        do_image_splitting: bool | None = None,
        **kwargs: Any,
    ) -> None:
        for name, value in ("image_max_side", image_max_side), ("min_pixels", min_pixels), ("max_pixels", max_pixels):
            if value is not None and (type(value) is not int or value < 1):
                raise InputError(f"{name} must be a positive whole number, not {value!r}.")
        if not isinstance(vision, bool) or not isinstance(do_image_splitting, bool | None):
            raise InputError("vision and do_image_splitting must be true or false.")
        given = {"min_pixels": min_pixels, "max_pixels": max_pixels, "do_image_splitting": do_image_splitting}
        self._processor_arguments = {name: value for name, value in given.items() if value is not None}
        self._image_max_side = image_max_side
        self._vision_enabled = vision
        self._features = FeatureCache()
        # This is None until the first image shows whether the engine can run this model on images.
        self._engine_supports_images: bool | None = None
        # The hashes are keyed by `id(image)`, so they are kept only while the image lives and its call lasts.
        self._image_hashes: dict[int, bytes] = {}
        super().__init__(*args, **kwargs)

    def _get_backend(self, config: Any, backend: str = "default", trust_remote_code: bool | None = False) -> None:
        self._vision_enabled &= has_vision(config)
        if self._vision_enabled:
            self.AUTO_MODEL_CLASS = transformers.AutoModelForImageTextToText
            if backend == "default":
                text = getattr(config, "text_config", config)
                backend = "seq2seq" if config.is_encoder_decoder or text.is_encoder_decoder else "causal"
        super()._get_backend(config, backend, trust_remote_code)

    def _create_tokenizer(self, pretrained: Any, tokenizer: Any, **kwargs: Any) -> None:
        super()._create_tokenizer(pretrained, tokenizer, **kwargs)
        if not self._vision_enabled:
            return
        name = pretrained if isinstance(pretrained, str) else self.model.name_or_path
        place = {key: kwargs[key] for key in ("revision", "subfolder", "trust_remote_code") if kwargs.get(key)}
        try:
            processor = transformers.AutoProcessor.from_pretrained(name, **place, **self._processor_arguments)
            self._encoder = PromptEncoder(processor, self._image_max_side)
        except (ImportError, OSError, ValueError, AttributeError) as error:
            # Text tasks must still run where, for instance, torchvision is absent.
            log.warning("%s will read only text, because its processor cannot be loaded: %s", name, error)
            return
        if not tokenizer:
            follow_tokenizer_file(processor.tokenizer, name, place.get("revision"), place.get("subfolder"))
        self.processor, self.MULTIMODAL = processor, True

    def _image_settings(self) -> dict[str, Any]:
        return self._processor_arguments | ({"image_max_side": self._image_max_side} if self._image_max_side else {})

    def describe(self) -> dict[str, Any]:
        route = (
            {}
            if self._engine_supports_images is None
            else {"images": "engine" if self._engine_supports_images and self.use_engine else "transformers"}
        )
        return super().describe() | route | self._image_settings()

    def fingerprint(self) -> dict[str, Any]:
        if not self.MULTIMODAL:
            return super().fingerprint()
        images = [self.processor.image_processor.to_json_string(), self._image_settings()]
        return super().fingerprint() | {"images": images}

    def release(self) -> None:
        super().release()
        self._features = FeatureCache()

    def apply_chat_template(self, chat_history: list[dict[str, Any]], add_generation_prompt: bool = True) -> str:
        """Renders a chat from one of lm-eval's own tasks, which mark each image's place in the text."""
        templated = self.MULTIMODAL and self.processor.chat_template
        has_images = any(PLACEHOLDER in turn["content"] for turn in chat_history)
        if not templated or (self.tokenizer.chat_template and not has_images):
            return super().apply_chat_template(chat_history, add_generation_prompt)

        def parts(text: str) -> Iterator[dict[str, str]]:
            for number, piece in enumerate(text.split(PLACEHOLDER)):
                yield from [{"type": "image"}] * (number > 0) + [{"type": "text", "text": piece}] * bool(piece)

        return self.processor.apply_chat_template(
            [{**turn, "content": list(parts(turn["content"]))} for turn in chat_history],
            tokenize=False,
            add_generation_prompt=add_generation_prompt,
            continue_final_message=not add_generation_prompt,
            **self.chat_template_args,
        )

    def prompt_length(self, text: str, images: Sequence[Image]) -> int:
        """Returns the prompt's length in tokens, those of its images included."""
        if self._engine_can_run(text, images):
            return len(self._encoder.token_ids(text, images))
        return self._encoder.inputs(text, images)["input_ids"].shape[1]

    def generate_stream(self, *args: Any, **kwargs: Any) -> None:
        try:
            super().generate_stream(*args, **kwargs)
        finally:
            self._image_hashes.clear()

    def loglikelihood(self, requests: list[Instance], disable_tqdm: bool = False) -> list[tuple[float, bool]]:
        """Sends the requests to the engine if it can run this model on images, and down `hf`'s path if not."""
        first = next((request.args for request in requests if _images(request.args)), None)
        inherited = partial(super().loglikelihood, disable_tqdm=disable_tqdm)
        try:
            if first is None or self._engine_can_run(first[0], _images(first)):
                return inherited(requests)
            return self._score_on_hf_path(requests, inherited, disable_tqdm)
        finally:
            self._image_hashes.clear()

    def encode_prompt(self, arguments: Arguments) -> TokenPrompt | None:
        if not (images := _images(arguments)):
            return super().encode_prompt(arguments)
        if not self._engine_can_run(arguments[0], images):
            return None
        return self._prompt(arguments[0], images, self._max_new_tokens(arguments))

    def encode_pair(self, request: Instance) -> tuple[TokenPrompt, list[int]]:
        if not _images(request.args):
            return super().encode_pair(request)
        context, continuation = self._split_pair(request)
        return self._prompt(context, _images(request.args), len(continuation) - 1), continuation

    def _hf_group(self, arguments: Arguments) -> tuple[Hashable, int]:
        if not (images := _images(arguments)):
            return super()._hf_group(arguments)
        self._check_reads_images()
        return tuple(map(self._image_hash, images)), sys.maxsize

    def _hf_generate(self, batch: list[Arguments]) -> list[GenerationResult]:
        """Runs requests with images one at a time. Those of a batch have the same images, which are encoded once."""
        if not (images := _images(batch[0])):
            return super()._hf_generate(batch)
        results = []
        with reuse_image_features(self.model), self._inference():
            for arguments in batch:
                inputs, max_new_tokens = self._inputs(arguments[0], images), self._max_new_tokens(arguments)
                self._check_length(length := inputs["input_ids"].shape[1], max_new_tokens)
                max_length = (length if self.backend == "causal" else 1) + max_new_tokens
                results += hf_generation.generate(self, inputs, [arguments], max_length)
        return results

    def _hf_loglikelihood(self, requests: list[Instance]) -> list[tuple[float, bool]]:
        return self._score_on_hf_path(requests, super()._hf_loglikelihood)

    def _check_reads_images(self) -> None:
        if not self.MULTIMODAL:
            raise InputError("These requests show images, and this model reads only text. Use a vision-language model.")

    def _split_pair(self, request: Instance) -> tuple[str, list[int]]:
        """Returns the context and the continuation's tokens. As in lm-eval, trailing space goes to the continuation."""
        context, continuation = request.args[:2]
        return context.rstrip(), self._encode_pair(context, continuation)[1]

    def _max_new_tokens(self, arguments: Arguments) -> int:
        return normalize_gen_kwargs(arguments[1], self.max_gen_toks)["max_gen_toks"]

    def _image_hash(self, image: Image) -> bytes:
        if id(image) not in self._image_hashes:
            self._image_hashes[id(image)] = image_hash(image)
            weakref.finalize(image, self._image_hashes.pop, id(image), None)
        return self._image_hashes[id(image)]

    def _engine_can_run(self, text: str, images: Sequence[Image]) -> bool:
        self._check_reads_images()
        if self._engine_supports_images is None:
            features = self._image_features(images[0]) if self.use_engine and self._encoder.token else None
            self._engine_supports_images = features is not None and self._encoder.token_ids_are_exact(text, images)
            if self._engine_supports_images:
                self._features.get(image_hash(images[0]), lambda: features)
            elif self.use_engine:
                log.info("The engine cannot run %s on images exactly, so transformers does.", self.config.model_type)
        return self._engine_supports_images and self.use_engine

    def _image_features(self, image: Image) -> torch.Tensor | None:
        # The prompt includes a word, so that any change that the model makes to the embeddings of text shows too.
        text = f"{PLACEHOLDER} a"
        if self.processor.chat_template:
            text = self.apply_chat_template([{"role": "user", "content": text}])
        with self._inference():
            return image_features(self.model, self._inputs(text, [image]))

    def _prompt(self, text: str, images: Sequence[Image], max_new_tokens: int) -> TokenPrompt:
        tokens = self._encoder.token_ids(text, images)
        self._check_length(len(tokens), max_new_tokens)
        token = image_token_id(self.config)
        positions = [at for at, value in enumerate(tokens) if value == token]
        prompt_images = []
        for image in images:
            count = self._encoder.expansion(image.size).count(self.tokenizer.decode([token]))
            name = self._image_hash(image)
            prompt_images.append(PromptImage(positions[:count], name, partial(self._embed, image, name, count)))
            del positions[:count]
        return TokenPrompt(tokens, prompt_images)

    def _embed(self, image: Image, name: bytes, count: int) -> torch.Tensor:
        def encode() -> torch.Tensor:
            features = self._image_features(image)
            if features is None or len(features) != count:
                raise InputError("The engine cannot place this image's features. Add engine=False to --model_args.")
            return features

        return self._features.get(name, encode)

    def _check_length(self, length: int, max_new_tokens: int) -> None:
        """Refuses a prompt that is too long. Cutting it from the left, as lm-eval does to text, would cut the image."""
        if length + max_new_tokens * (self.backend == "causal") > self.max_length:
            raise InputError(
                f"A prompt of {length} tokens with its images, and {max_new_tokens} more, do not fit the context of "
                f"{self.max_length}. Set image_max_side, max_pixels or max_length in --model_args."
            )

    def _inputs(self, text: str, images: Sequence[Image]) -> Any:
        return self._encoder.inputs(text, images).to(self.device, self.model.dtype)

    @contextmanager
    def _inference(self) -> Iterator[None]:
        mixed = self.mixed_precision_dtype
        with eval_mode(self.model), torch.no_grad(), torch.autocast(self.device.type, mixed, enabled=mixed is not None):
            yield

    def _score_on_hf_path(
        self, requests: list[Instance], text_only: Callable[[list[Instance]], list[Any]], disable_tqdm: bool = False
    ) -> list[Any]:
        """Scores requests with images one at a time, grouped by their images. The others go to `text_only`."""
        groups = defaultdict(list)
        for index, request in enumerate(requests):
            groups[tuple(map(self._image_hash, _images(request.args)))].append(index)
        texts = groups.pop((), [])
        results = dict(zip(texts, text_only([requests[index] for index in texts]) if texts else (), strict=True))
        for indices in tqdm(groups.values(), "Running images", disable=disable_tqdm or not groups or self.rank != 0):
            # A question's options follow one another, and share their inputs.
            inputs = lru_cache(1)(partial(self._inputs, images=_images(requests[indices[0]].args)))
            with reuse_image_features(self.model), self._inference():
                results |= {index: self._score_one_on_hf_path(requests[index], inputs) for index in indices}
        return [results[index] for index in range(len(requests))]

    def _score_one_on_hf_path(self, request: Instance, inputs: Callable[[str], Any]) -> tuple[float, bool]:
        context, continuation = self._split_pair(request)
        self._check_length(inputs(context)["input_ids"].shape[1], len(continuation) - 1)
        score = hf_path.loglikelihood(self, inputs(context), continuation)
        self.cache_hook.add_partial("loglikelihood", request.args, score)
        return score
