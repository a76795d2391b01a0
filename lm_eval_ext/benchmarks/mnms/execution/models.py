"""Which model serves each of the 13 model tools, and when it is loaded."""

import gc
from collections.abc import Mapping
from typing import Any

from lm_eval_ext.benchmarks.mnms.execution.backend import ToolResult
from lm_eval_ext.benchmarks.mnms.execution.outages import Outage
from lm_eval_ext.benchmarks.mnms.options import NOT_STORED
from lm_eval_ext.benchmarks.mnms.tools import FUNCTIONS
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log

# These are upstream's models, except for text generation (GPT-3.5 is retired) and OCR (EasyOCR needs torchvision).
DEFAULT_MODELS = {
    "text generation": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "text summarization": "facebook/bart-large-cnn",
    "text classification": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "question answering": "deepset/roberta-base-squad2",
    "image generation": "stabilityai/stable-diffusion-xl-base-1.0",
    "image captioning": "Salesforce/blip-image-captioning-large",
    "optical character recognition": "rapidocr",
    "image classification": "google/vit-base-patch16-224",
    "image editing": "stabilityai/stable-diffusion-xl-refiner-1.0",
    "object detection": "facebook/detr-resnet-101@no_timm",
    "image segmentation": "facebook/maskformer-swin-base-coco",
    "automatic speech recognition": "openai/whisper-large-v2",
    "visual question answering": "Salesforce/blip-vqa-base",
}
# `openai:MODEL` sends text generation to a chat API.
API_PREFIX = "openai:"
MAX_NEW_TOKENS = 300


class ToolModels:
    def __init__(self, chosen: Mapping[str, str], device: str | None) -> None:
        self.ids = dict(DEFAULT_MODELS)
        for name, model in chosen.items():
            if (tool := FUNCTIONS.get(name, name)) not in DEFAULT_MODELS:
                raise InputError(f"'{name}' is no model tool. Choose from: {', '.join(DEFAULT_MODELS)}.")
            if model.startswith(NOT_STORED):
                raise InputError(f"The run used a folder for {tool}. Give the option `tool_models` again.")
            if model.startswith(API_PREFIX) and tool != "text generation":
                raise InputError(f"Only text generation can use an API, not {tool}.")
            self.ids[tool] = model
        self.device = device
        self.loaded: dict[str, Any] = {}
        self.unloadable: dict[str, str] = {}

    def call(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        import torch

        for last_try in (False, True):
            try:
                with torch.inference_mode():
                    return self._runner(tool)(**arguments)
            except torch.OutOfMemoryError:
                if last_try:
                    break
            except RuntimeError as error:
                # The arguments were checked before they came here, so this is the model's or the device's fault.
                raise Outage(f"the model of {tool} failed ({_first_line(error)})") from None
            # The 13 models may not fit on the device together, so all are unloaded before the second try.
            self.loaded.clear()
            gc.collect()
            torch.cuda.empty_cache()
        raise Outage(f"the model of {tool} does not fit in the device's memory")

    def _runner(self, tool: str) -> Any:
        import torch

        from lm_eval_ext.benchmarks.mnms.execution.runners import RUNNERS, ToolWeights

        if tool not in self.loaded and tool not in self.unloadable:
            log.info("Loading %s for %s", self.ids[tool], tool)
            try:
                self.loaded[tool] = RUNNERS[tool](ToolWeights(self.ids[tool], self.device))
            except torch.OutOfMemoryError:
                raise
            except Exception as error:
                remedy = "; install the 'tools' extra" if isinstance(error, ImportError) else ""
                self.unloadable[tool] = f"the model of {tool} could not be loaded ({_first_line(error)}{remedy})"
        if tool in self.unloadable:
            raise Outage(self.unloadable[tool])
        return self.loaded[tool]


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]
