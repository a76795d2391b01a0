"""Vision-language models with random weights, one for each way in which an image can reach the decoder."""

import torch
import transformers as hf
from PIL import Image

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
TEXT = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 2048,
    "initializer_range": 0.3,
}
TOWER = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
    "initializer_range": 0.3,
}
# By folder: processors that `AutoProcessor` cannot load.
UNSAVED = {}


def noise(seed, size=(48, 32)):
    values = torch.randint(256, (size[1], size[0], 3), generator=torch.Generator().manual_seed(seed))
    return Image.fromarray(values.to(torch.uint8).numpy())


def save_vlm(kind, folder):
    smol = hf.AutoProcessor.from_pretrained(SMOLVLM)
    tokenizer = smol.tokenizer
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad")}
    config, processor = BUILDERS[kind](smol, {**TEXT, "vocab_size": len(tokenizer), **ids})
    torch.manual_seed(0)
    model = hf.AutoModelForImageTextToText.from_config(config)
    # Gates and projections that start at zero would hide the image.
    for parameter in model.parameters():
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.3)
    model.generation_config.update(**ids)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def _idefics3(smol, text):
    """SmolVLM's own architecture, with tiles."""
    smol.image_processor.size = {"longest_edge": 64}
    smol.image_processor.max_image_size = {"longest_edge": 32}
    smol.image_seq_len = 4
    config = hf.Idefics3Config(
        text_config={"model_type": "llama", **text},
        vision_config=TOWER,
        scale_factor=2,
        image_token_id=smol.image_token_id,
        pad_token_id=text["pad_token_id"],
    )
    return config, smol


def _llava(smol, text):
    config = hf.LlavaConfig(
        text_config={"model_type": "llama", **text},
        vision_config={"model_type": "clip_vision_model", **TOWER},
        image_token_index=smol.image_token_id,
    )
    processor = hf.LlavaProcessor(
        hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32),
        smol.tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=smol.chat_template,
    )
    return config, processor


def _gemma3(smol, text):
    """An image's tokens attend to each other in both directions."""
    marks = {"boi_token": "<fake_token_around_image>", "eoi_token": "<global-img>", "image_token": "<image>"}
    tokenizer = hf.AutoTokenizer.from_pretrained(SMOLVLM, extra_special_tokens=marks)
    config = hf.Gemma3Config(
        text_config={**text, "head_dim": 16},
        vision_config=TOWER,
        mm_tokens_per_image=4,
        **{f"{name}_index": tokenizer.convert_tokens_to_ids(token) for name, token in marks.items()},
    )
    template = smol.chat_template.replace("<image>", marks["boi_token"])
    images = hf.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    return config, hf.Gemma3Processor(images, tokenizer, chat_template=template, image_seq_length=4)


def _mllama(smol, text):
    """The image reaches the decoder by cross-attention."""
    tokenizer = hf.AutoTokenizer.from_pretrained(SMOLVLM, extra_special_tokens={"image_token": "<image>"})
    tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = ["input_ids", "attention_mask"]
    tower = {**TOWER, "num_global_layers": 1, "intermediate_layers_indices": [0], "vision_output_dim": 32}
    tower["attention_heads"] = tower.pop("num_attention_heads")
    config = hf.MllamaConfig(
        text_config={**text, "cross_attention_layers": [1], "rope_scaling": {"rope_type": "default"}},
        vision_config=tower,
        image_token_index=smol.image_token_id,
    )
    images = hf.MllamaImageProcessor(size={"height": 32, "width": 32})
    return config, hf.MllamaProcessor(images, tokenizer, chat_template=smol.chat_template)


def _qwen2_vl(smol, text):
    """Positions have three dimensions. The stand-in for its video processor needs no torchvision."""
    tokens = {"image_token": "<image>", "video_token": "<global-img>"}
    tokenizer = hf.AutoTokenizer.from_pretrained(SMOLVLM, extra_special_tokens=tokens)
    start = "<fake_token_around_image>"
    config = hf.Qwen2VLConfig(
        text_config={**text, "rope_scaling": {"type": "mrope", "mrope_section": [2, 3, 3]}},
        vision_config={"depth": 1, "embed_dim": 16, "hidden_size": 32, "num_heads": 2, "initializer_range": 0.3},
        image_token_id=tokenizer.image_token_id,
        video_token_id=tokenizer.video_token_id,
        vision_start_token_id=tokenizer.convert_tokens_to_ids(start),
    )

    class Processor(hf.Qwen2VLProcessor):
        def check_argument_for_proper_class(self, name, argument):
            pass

        def save_pretrained(self, folder):
            self.tokenizer.save_pretrained(folder)
            UNSAVED[str(folder)] = self

    images = hf.Qwen2VLImageProcessor()
    template = smol.chat_template.replace("<image>", f"{start}<image>")
    return config, Processor(images, tokenizer, images, chat_template=template)


def _blip2(smol, text):
    """An encoder-decoder language model with no chat template, as the benchmark's best models have."""
    smol.tokenizer.chat_template = None
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0}
    config = hf.Blip2Config(
        text_config={"model_type": "t5", **sizes, **{k: v for k, v in text.items() if "token" in k or "vocab" in k}},
        vision_config=TOWER,
        qformer_config={**TOWER, "encoder_hidden_size": 16},
        num_query_tokens=4,
        image_token_index=smol.image_token_id,
    )
    images = hf.BlipImageProcessor(size={"height": 32, "width": 32})
    return config, hf.Blip2Processor(images, smol.tokenizer, num_query_tokens=4)


BUILDERS = {build.__name__[1:]: build for build in (_idefics3, _llava, _gemma3, _mllama, _qwen2_vl, _blip2)}
