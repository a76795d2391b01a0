"""The model tools on the real media. Most download gigabytes, and run only with LM_EVAL_EXT_REAL_TOOLS=1."""

import json
import os
import re
from pathlib import Path

import pytest
from PIL import Image

from lm_eval_ext.benchmarks.mnms.execution.executor import PlanExecutor
from lm_eval_ext.benchmarks.mnms.execution.media import Media
from lm_eval_ext.benchmarks.mnms.execution.real import RealTools
from lm_eval_ext.benchmarks.mnms.scoring.image_similarity import ImageSimilarity
from support.mnms import nodes

heavy = pytest.mark.skipif(os.environ.get("LM_EVAL_EXT_REAL_TOOLS") != "1", reason="set LM_EVAL_EXT_REAL_TOOLS=1")
STAND_INS = {
    "text generation": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "automatic speech recognition": "openai/whisper-small",
}
PHOTO = "2329676.jpg"
STORY = (
    "The harbour at Vardo froze over in January for the first time in forty years. Fishing boats stayed at the quay "
    "for three weeks, and the council paid the crews from an emergency fund. An icebreaker from Kirkenes opened a "
    "channel on the ninth of February. The mayor, Ingrid Holm, said that the town would now buy a boat of its own. "
)


def run(media, *calls, **models):
    execution = PlanExecutor(RealTools(STAND_INS | models, {}, "cpu"), Media(media)).run(nodes(*calls), "json")
    assert execution.error is None, execution.message
    return execution


def test_a_model_that_cannot_be_loaded_is_an_outage(tmp_path):
    executor = PlanExecutor(RealTools({"text_classification": str(tmp_path)}, {}), Media())
    execution = executor.run(nodes(("text classification", {"text": "fine"})), "json")
    assert execution.set_aside
    assert "could not be loaded" in execution.message


@heavy
@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("text generation", {"text": "What is the capital of France?"}, "paris"),
        ("text summarization", {"text": STORY}, "harbour"),
        ("text classification", {"text": "The soup was cold and the waiter colder. " * 99}, "negative"),
        (
            "question answering",
            {"text": "Nothing happened. " * 150 + STORY, "question": "Who is the mayor?"},
            "ingrid holm",
        ),
        ("image captioning", {"image": PHOTO}, "dog"),
        ("image classification", {"image": PHOTO}, "terrier"),
        ("visual question answering", {"image": PHOTO, "question": "What is in the picture?"}, "dog"),
        ("automatic speech recognition", {"audio": "1284-1180-0003.flac"}, "explore the beautiful land"),
        ("optical character recognition", {"image": "COCO_train2014_000000134502.jpg"}, "alto"),
    ],
)
def test_tools_that_give_text(real_media, tool, arguments, expected):
    assert expected in run(real_media, (tool, arguments)).outputs["0"]["text"].lower()


@pytest.fixture
def detector(tmp_path):
    """DETR-50 in the layout of a `no_timm` revision, as the default model has it."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file, save_file

    names = ("config.json", "preprocessor_config.json", "model.safetensors")
    config, processor, weights = (Path(hf_hub_download("facebook/detr-resnet-50", name)) for name in names)
    backbone = {"model_type": "resnet", "out_features": ["stage4"]}
    changes = {
        "use_timm_backbone": False,
        "use_pretrained_backbone": False,
        "backbone": None,
        "backbone_config": backbone,
    }
    (tmp_path / config.name).write_text(json.dumps(json.loads(config.read_text()) | changes))
    (tmp_path / processor.name).write_text(processor.read_text())

    def renamed(key):
        key = re.sub(r"model\.layer(\d)\.", lambda match: f"model.encoder.stages.{int(match[1]) - 1}.layers.", key)
        key = re.sub(r"model\.(conv|bn)1\.", r"model.embedder.embedder.\1.", key)
        key = re.sub(r"\.(conv|bn)(\d)\.", lambda match: f".layer.{int(match[2]) - 1}.{match[1]}.", key)
        key = key.replace("downsample.0", "shortcut.conv").replace("downsample.1", "shortcut.bn")
        return key.replace(".conv.", ".convolution.").replace(".bn.", ".normalization.")

    save_file(
        {renamed(key): value for key, value in load_file(weights).items()}, tmp_path / weights.name, {"format": "pt"}
    )
    return str(tmp_path)


@heavy
def test_detection_feeds_the_operations(real_media, detector):
    execution = run(
        real_media,
        ("object detection", {"image": PHOTO}),
        ("select object", {"objects": "<node-0>.objects", "object_name": "dog"}),
        ("image crop", {"image": "<node-0>.image", "object": "<node-1>.object"}),
        object_detection=detector,
    )
    assert {"dog", "truck"} <= {found["label"] for found in execution.outputs["0"]["objects"]}
    left, top, right, bottom = execution.outputs["1"]["object"]["bbox"]
    assert (left, top, right, bottom) == pytest.approx((200, 140, 268, 285), abs=12)
    assert execution.images[execution.outputs["2"]["image"]].size == pytest.approx((right - left, bottom - top), abs=1)


@heavy
def test_segmentation_with_random_weights(real_media, tmp_path):
    import torch
    import transformers

    backbone = transformers.SwinConfig(embed_dim=32, depths=[1] * 4, num_heads=[1] * 4, out_indices=[1, 2, 3, 4])
    decoder = transformers.DetrConfig(decoder_layers=1, num_queries=1, backbone_config=transformers.ResNetConfig())
    config = transformers.MaskFormerConfig(backbone_config=backbone, decoder_config=decoder, id2label={0: "thing"})
    torch.manual_seed(0)
    model = transformers.MaskFormerForInstanceSegmentation(config)
    model.class_predictor.bias.data = torch.tensor([9.0, 0.0])
    projection = model.model.pixel_level_module.decoder.mask_projection
    for layer in (projection, *(part for part in model.mask_embedder.modules() if isinstance(part, torch.nn.Linear))):
        layer.weight.data.zero_()
        layer.bias.data.fill_(1)
    model.save_pretrained(tmp_path)
    processor = {
        "image_processor_type": "MaskFormerImageProcessor",
        "size": {"shortest_edge": 224, "longest_edge": 448},
    }
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    execution = run(
        real_media,
        ("image segmentation", {"image": PHOTO}),
        ("select object", {"objects": "<node-0>.objects", "object_name": "thing"}),
        ("color pop", {"image": "<node-0>.image", "object": "<node-1>.object"}),
        image_segmentation=str(tmp_path),
    )
    # The one segment is the whole image, which therefore keeps its colour.
    assert execution.outputs["1"]["object"]["bbox"] == [0, 0, 493, 499]
    before, after = (execution.images[execution.outputs[node]["image"]] for node in "02")
    assert before.tobytes() == after.tobytes()


@heavy
def test_generation_and_editing_with_random_weights(real_media, tmp_path):
    import diffusers
    import transformers

    small = {"block_out_channels": (32, 32), "layers_per_block": 1, "sample_size": 8}
    vocabulary = {"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2, "b</w>": 3}
    text = transformers.CLIPTextConfig(
        vocab_size=4, hidden_size=32, num_hidden_layers=1, bos_token_id=0, eos_token_id=1
    )
    diffusers.StableDiffusionPipeline(
        vae=diffusers.AutoencoderKL(
            block_out_channels=(32,) * 4,
            down_block_types=("DownEncoderBlock2D",) * 4,
            up_block_types=("UpDecoderBlock2D",) * 4,
        ),
        text_encoder=transformers.CLIPTextModel(text),
        tokenizer=transformers.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77),
        unet=diffusers.UNet2DConditionModel(
            **small, down_block_types=("DownBlock2D",) * 2, up_block_types=("UpBlock2D",) * 2, cross_attention_dim=32
        ),
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(tmp_path)
    execution = run(
        real_media,
        *(("image generation", {"text": prompt}) for prompt in "aab"),
        ("image crop", {"image": PHOTO, "object": {"bbox": [0, 0, 96, 64]}}),
        ("image editing", {"image": "<node-3>.image", "prompt": "a"}),
        image_generation=str(tmp_path),
        image_editing=str(tmp_path),
    )
    first, same, other, cropped, edited = (execution.images[result["image"]] for result in execution.outputs.values())
    assert first.tobytes() == same.tobytes() != other.tobytes()
    assert edited.size == cropped.size
    assert edited.tobytes() != cropped.tobytes()


@heavy
def test_a_picture_is_more_like_its_own_half_than_like_another(real_media):
    similarity = ImageSimilarity("facebook/dinov2-small", "cpu")
    photo, other = (Image.open(real_media / name).convert("RGB") for name in (PHOTO, "08773.jpg"))
    assert similarity(photo, other) < 0.3 < similarity(photo, photo.crop((0, 0, 350, 500))) < 1
