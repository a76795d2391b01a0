"""How each model tool is run. A function here loads its weights and returns the tool."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
import transformers
from PIL import Image

from lm_eval_ext.benchmarks.mnms.execution.backend import ToolResult
from lm_eval_ext.benchmarks.mnms.execution.models import MAX_NEW_TOKENS

Runner: TypeAlias = Callable[..., ToolResult]

SAMPLE_RATE = 16_000
# The settings of the transformers pipeline that upstream used for question answering.
WINDOW, STRIDE, MAX_QUESTION, MAX_ANSWER = 384, 128, 64, 15


@dataclass(frozen=True)
class ToolWeights:
    # A folder, or a Hub id with an optional `@revision`.
    id: str
    chosen_device: str | None

    @property
    def device(self) -> str:
        return self.chosen_device or ("cuda" if torch.cuda.is_available() else "cpu")

    def load(self, kind: Any, **options: Any) -> Any:
        folder = Path(self.id).expanduser()
        name, _, revision = (str(folder), "", "") if folder.is_dir() else self.id.partition("@")
        return kind.from_pretrained(name, revision=revision or None, **options)

    def pair(self, processor: str, model: str) -> tuple[Any, Any]:
        """Loads a processor and a model, given the names of their classes in transformers."""
        loaded = self.load(getattr(transformers, model)).float().to(self.device).eval()
        return self.load(getattr(transformers, processor)), loaded


def text_generation(weights: ToolWeights) -> Runner:
    tokenizer, model = weights.pair("AutoTokenizer", "AutoModelForCausalLM")

    def run(text: str) -> ToolResult:
        if tokenizer.chat_template:
            turn = [{"role": "user", "content": text}]
            text = tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False)
        tokens = tokenizer(text, add_special_tokens=not tokenizer.chat_template, return_tensors="pt").input_ids
        tokens = tokens[:, -(model.config.max_position_embeddings - MAX_NEW_TOKENS) :].to(model.device)
        mask = torch.ones_like(tokens)
        output = model.generate(tokens, attention_mask=mask, max_new_tokens=MAX_NEW_TOKENS, do_sample=False)
        return {"text": tokenizer.decode(output[0, tokens.shape[1] :], skip_special_tokens=True)}

    return run


def text_summarization(weights: ToolWeights) -> Runner:
    tokenizer, model = weights.pair("AutoTokenizer", "AutoModelForSeq2SeqLM")
    room = getattr(model.config, "max_position_embeddings", None)

    def run(text: str) -> ToolResult:
        inputs = tokenizer(text, truncation=True, max_length=room, return_tensors="pt").to(model.device)
        output = model.generate(**inputs, min_length=30, max_length=130, do_sample=False)
        return {"text": tokenizer.decode(output[0], skip_special_tokens=True)}

    return run


def text_classification(weights: ToolWeights) -> Runner:
    tokenizer, model = weights.pair("AutoTokenizer", "AutoModelForSequenceClassification")
    return lambda text: _top_label(model, tokenizer(text, truncation=True, return_tensors="pt"))


def image_classification(weights: ToolWeights) -> Runner:
    processor, model = weights.pair("AutoImageProcessor", "AutoModelForImageClassification")
    return lambda image: _top_label(model, processor(images=image, return_tensors="pt"))


def _top_label(model: Any, inputs: Any) -> ToolResult:
    return {"text": model.config.id2label[model(**inputs.to(model.device)).logits.argmax().item()]}


def question_answering(weights: ToolWeights) -> Runner:
    tokenizer, model = weights.pair("AutoTokenizer", "AutoModelForQuestionAnswering")

    def run(text: str, question: str) -> ToolResult:
        if not text.strip() or not question.strip():
            raise ValueError("the text and the question may not be empty")
        question = tokenizer.convert_tokens_to_string(tokenizer.tokenize(question)[:MAX_QUESTION])
        windows = tokenizer(
            question, text, truncation="only_second", max_length=WINDOW, stride=STRIDE, return_overflowing_tokens=True
        )
        spans = []
        for window in windows.encodings:
            inputs = {name: torch.tensor([values]) for name, values in _fields(window, tokenizer).items()}
            output = model(**{name: values.to(model.device) for name, values in inputs.items()})
            outside = torch.tensor([sequence != 1 for sequence in window.sequence_ids])
            # The first token stands for "no answer". It takes part in the softmax, but cannot be chosen.
            barred = outside & (torch.arange(len(outside)) > 0)
            starts, ends = (
                logits[0].cpu().masked_fill(barred, -torch.inf).softmax(0).masked_fill(outside, 0)
                for logits in (output.start_logits, output.end_logits)
            )
            scores = torch.outer(starts, ends).triu().tril(MAX_ANSWER - 1)
            first, last = (window.token_to_word(index) for index in divmod(int(scores.argmax()), len(ends)))
            spans.append((float(scores.max()), window.word_to_chars(first, 1)[0], window.word_to_chars(last, 1)[1]))
        _, start, end = max(spans)
        return {"text": text[start:end].strip()}

    return run


def _fields(window: Any, tokenizer: Any) -> dict[str, list[int]]:
    fields = {"input_ids": window.ids, "attention_mask": window.attention_mask, "token_type_ids": window.type_ids}
    return {name: fields[name] for name in tokenizer.model_input_names}


def image_captioning(weights: ToolWeights) -> Runner:
    processor, model = weights.pair("AutoProcessor", "AutoModelForImageTextToText")
    return lambda image: _generated(processor, model, processor(images=image, return_tensors="pt"), max_new_tokens=20)


def visual_question_answering(weights: ToolWeights) -> Runner:
    processor, model = weights.pair("AutoProcessor", "AutoModelForVisualQuestionAnswering")

    def run(image: Image.Image, question: str) -> ToolResult:
        inputs = processor(images=image, text=question, truncation=True, return_tensors="pt")
        return _generated(processor, model, inputs, max_new_tokens=20)

    return run


def speech_recognition(weights: ToolWeights) -> Runner:
    import soundfile
    from scipy.signal import resample_poly

    processor, model = weights.pair("AutoProcessor", "AutoModelForSpeechSeq2Seq")

    def run(audio: Path) -> ToolResult:
        samples, rate = soundfile.read(audio, dtype="float32", always_2d=True)
        mono = resample_poly(samples.mean(axis=1), SAMPLE_RATE, rate)
        return _generated(processor, model, processor(mono, sampling_rate=SAMPLE_RATE, return_tensors="pt"))

    return run


def _generated(processor: Any, model: Any, inputs: Any, **options: Any) -> ToolResult:
    output = model.generate(**inputs.to(model.device), **options)
    return {"text": processor.batch_decode(output, skip_special_tokens=True)[0]}


def character_recognition(weights: ToolWeights) -> Runner:
    if weights.id == "easyocr":
        import easyocr

        reader = easyocr.Reader(["en"], gpu=weights.device != "cpu" and weights.device)
        return lambda image: {"text": ", ".join(reader.readtext(np.asarray(image), detail=0))}
    if weights.id != "rapidocr":
        raise ValueError("choose rapidocr or easyocr")
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "error"})
    return lambda image: {"text": ", ".join(getattr(engine(image), "txts", None) or ())}


def object_detection(weights: ToolWeights) -> Runner:
    processor, model = weights.pair("AutoImageProcessor", "AutoModelForObjectDetection")

    def run(image: Image.Image) -> ToolResult:
        output = model(**processor(images=image, return_tensors="pt").to(model.device))
        (found,) = processor.post_process_object_detection(output, threshold=0.5, target_sizes=[image.size[::-1]])
        objects = [
            {"bbox": [round(edge, 2) for edge in box], "label": model.config.id2label[label]}
            for box, label in zip(found["boxes"].tolist(), found["labels"].tolist(), strict=True)
        ]
        return {"image": image, "objects": objects}

    return run


def image_segmentation(weights: ToolWeights) -> Runner:
    processor, model = weights.pair("AutoImageProcessor", "AutoModelForUniversalSegmentation")

    def run(image: Image.Image) -> ToolResult:
        output = model(**processor(images=image, return_tensors="pt").to(model.device))
        (found,) = processor.post_process_panoptic_segmentation(output, label_ids_to_fuse=set())
        objects = []
        for segment in found["segments_info"]:
            coarse = Image.fromarray((found["segmentation"] == segment["id"]).cpu().numpy()).convert("L")
            mask = coarse.resize(image.size, Image.Resampling.BILINEAR).point(lambda value: 255 * (value > 127))
            if box := mask.getbbox():
                label, corners = model.config.id2label[segment["label_id"]], [box[0], box[1], box[2] - 1, box[3] - 1]
                objects.append({"mask": mask, "label": label, "bbox": corners, "inst_id": segment["id"]})
        return {"image": image, "objects": objects}

    return run


def image_generation(weights: ToolWeights) -> Runner:
    paint = _diffusion(weights, "AutoPipelineForText2Image")
    return lambda text: paint(prompt=text)


def image_editing(weights: ToolWeights) -> Runner:
    return _diffusion(weights, "AutoPipelineForImage2Image")


def _diffusion(weights: ToolWeights, kind: str) -> Runner:
    import diffusers

    dtype = torch.float16 if weights.device.startswith("cuda") else torch.float32
    pipeline = weights.load(getattr(diffusers, kind), torch_dtype=dtype).to(weights.device)
    pipeline.set_progress_bar_config(disable=True)
    # Seeded, so that a gold and a predicted plan with the same prompt give the same image.
    return lambda **inputs: {"image": pipeline(**inputs, generator=torch.Generator().manual_seed(0)).images[0]}


RUNNERS: dict[str, Callable[[ToolWeights], Runner]] = {
    "text generation": text_generation,
    "text summarization": text_summarization,
    "text classification": text_classification,
    "question answering": question_answering,
    "image generation": image_generation,
    "image captioning": image_captioning,
    "optical character recognition": character_recognition,
    "image classification": image_classification,
    "image editing": image_editing,
    "object detection": object_detection,
    "image segmentation": image_segmentation,
    "automatic speech recognition": speech_recognition,
    "visual question answering": visual_question_answering,
}
