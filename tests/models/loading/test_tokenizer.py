"""gaudi_hf tokenizes as the checkpoint's tokenizer.json does."""

from tokenizers import Tokenizer
from transformers import AutoTokenizer

from lm_eval_ext.models.gaudi_hf import GaudiHF

TEXT = "Sizes:\n  1. small\n  22. large  ²3 é<|im_end|> 12345"


def test_tokens_are_those_of_the_file_and_the_tokenizer_is_recorded(wide_model):
    lm = GaudiHF(wide_model, "cpu")
    tokens = Tokenizer.from_file(f"{wide_model}/tokenizer.json").encode(TEXT).ids
    assert lm.tok_encode(TEXT) == tokens and lm.tok_decode(tokens, skip_special_tokens=False) == TEXT
    assert lm.describe()["tokenizer"] == {"class": type(lm.tokenizer).__name__, "digest": lm.fingerprint()["tokenizer"]}


def test_a_tokenizer_that_is_passed_is_left_as_it_is(wide_model):
    expected = AutoTokenizer.from_pretrained(wide_model).encode(TEXT)
    assert GaudiHF(wide_model, "cpu", tokenizer=wide_model).tok_encode(TEXT) == expected
