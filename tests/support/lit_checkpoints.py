"""Tiny checkpoints, written by LitGPT's own code."""

import shutil

import torch
import yaml
from litgpt import GPT, Config, lora
from litgpt.scripts.merge_lora import merge_lora
from litgpt.utils import copy_config_files, save_config
from transformers import LlamaConfig

SHAPE = {
    "name": "tiny-llama-like",
    "block_size": 2048,
    "vocab_size": 49152,
    "padded_vocab_size": 49152,
    "n_layer": 2,
    "n_head": 4,
    "n_query_groups": 2,
    "n_embd": 32,
    "intermediate_size": 64,
    "rotary_percentage": 1.0,
    "parallel_residual": False,
    "bias": False,
    "norm_class_name": "RMSNorm",
    "mlp_class_name": "LLaMAMLP",
}
LORA = {"lora_r": 2, "lora_alpha": 4, "lora_query": True, "lora_value": True, "lora_mlp": True}


def write_checkpoint(folder, tokenizer_folder, seed=0, tied_config=False):
    folder.mkdir(exist_ok=True)
    torch.manual_seed(seed)
    model = GPT(Config(**SHAPE))
    torch.save(model.state_dict(), folder / "lit_model.pth")
    save_config(model.config, folder)
    for path in (*tokenizer_folder.glob("tokenizer*"), *tokenizer_folder.glob("chat_template*")):
        shutil.copyfile(path, folder / path.name)
    LlamaConfig(
        vocab_size=49152,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        rms_norm_eps=1e-5,
        tie_word_embeddings=tied_config,
    ).save_pretrained(folder)
    return model.eval()


def write_lora(folder, base, merge=True):
    """As `litgpt finetune_lora` leaves `final/`. Returns the model with its LoRA layers still apart."""
    folder.mkdir()
    torch.manual_seed(7)
    model = lora.GPT(lora.Config(**SHAPE, **LORA))
    model.load_state_dict(torch.load(base / "lit_model.pth"), strict=False)
    trained = {name: value.normal_(std=0.3) for name, value in model.state_dict().items() if "lora_" in name}
    torch.save({"model": trained}, folder / "lit_model.pth.lora")
    copy_config_files(base, folder)
    (folder / "hyperparameters.yaml").write_text(yaml.safe_dump({"checkpoint_dir": str(base), **LORA}))
    if merge:
        merge_lora(folder)
    return model.eval()
