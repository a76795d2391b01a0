"""Tiny random models of the shapes that the engine has to match, with a tokenizer of one token a character."""

import string

import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from lm_eval_ext.models.engine_lm import EngineLM

MAX_LENGTH = 96
END = 0
SIZES = {"hidden_size": 64, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
GROUPED = SIZES | {"num_key_value_heads": 2}
SHAPES = {
    "llama": GROUPED,
    "qwen2": GROUPED,
    "qwen3": GROUPED | {"head_dim": 16},
    "gemma2": GROUPED | {"head_dim": 16, "sliding_window": 7, "attn_logit_softcapping": 0.5},
    "gemma3_text": GROUPED
    | {"head_dim": 16, "sliding_window": 9, "layer_types": ["sliding_attention", "full_attention"]},
    "mistral": GROUPED | {"sliding_window": 40},
    "phi": SIZES,
    "phi3": GROUPED,
    "mixtral": GROUPED | {"num_local_experts": 4},
    "gpt_oss": GROUPED | {"head_dim": 16, "num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 7},
    # With several experts, transformers 4.55 gives a token the routing weights of others, and fails the self-check.
    "llama4_text": GROUPED
    | {"head_dim": 16, "intermediate_size_mlp": 48, "num_local_experts": 1, "no_rope_layers": [1, 0]}
    | {"attention_chunk_size": 16, "floor_scale": 20, "attn_scale": 0.5},
    "gpt2": {"n_embd": 64, "n_layer": 2, "n_head": 4},
}


def character_tokenizer():
    visible = string.ascii_letters + string.digits + string.punctuation + "ĠĊ"
    alphabet = [*visible, *sorted(set(pre_tokenizers.ByteLevel.alphabet()) - set(visible))]
    backend = Tokenizer(models.BPE({token: index for index, token in enumerate(["<end>", *alphabet])}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>")


def random_model(shape="llama", seed=0, auto=transformers.AutoModelForCausalLM, **changes):
    settings = {"vocab_size": 257, "max_position_embeddings": 2048, "initializer_range": 0.15}
    settings |= {"bos_token_id": END, "eos_token_id": END, "pad_token_id": None}
    torch.manual_seed(seed)
    return auto.from_config(
        transformers.AutoConfig.for_model(shape, **settings | SHAPES.get(shape, {}) | changes)
    ).eval()


def engine_lm(model, kind=EngineLM, **options):
    return kind(model, **{"tokenizer": character_tokenizer(), "max_length": MAX_LENGTH} | options)


def reference_lm(model, **options):
    return engine_lm(model, HFLM, **options)


def instances(kind, arguments):
    return [Instance(kind, {}, tuple(argument), index) for index, argument in enumerate(arguments)]


def generate(lm, prompts, **settings):
    """Each prompt is text, or text and its own settings."""
    pairs = [(prompt, {}) if isinstance(prompt, str) else prompt for prompt in prompts]
    arguments = [(prompt, {"max_gen_toks": 12} | settings | own) for prompt, own in pairs]
    return lm.generate_until(instances("generate_until", arguments), disable_tqdm=True)


def score(lm, pairs):
    return lm.loglikelihood(instances("loglikelihood", pairs), disable_tqdm=True)


def assert_same_scores(found, expected):
    assert [greedy for _, greedy in found] == [greedy for _, greedy in expected]
    assert max(abs(ours - theirs) for (ours, _), (theirs, _) in zip(found, expected, strict=True)) < 1e-3
