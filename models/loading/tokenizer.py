"""Makes a tokenizer split text as its checkpoint's `tokenizer.json` does."""

from typing import Any

from tokenizers import Tokenizer
from transformers import AutoTokenizer
from transformers.utils.hub import cached_file


def follow_tokenizer_file(tokenizer: Any, name: str, revision: str | None = None, subfolder: str | None = "") -> None:
    """Gives a fast tokenizer the rules in the checkpoint's `tokenizer.json`, if there is one.

    transformers 5 rebuilds these rules from the tokenizer's class, so a model can get tokens that it was not trained
    on. The special tokens, and the choice to add a beginning-of-sequence token, stay as transformers set them.
    """
    place: dict[str, Any] = {"revision": revision, "subfolder": subfolder or ""}
    if hasattr(tokenizer, "backend_tokenizer") and (
        path := cached_file(name, "tokenizer.json", _raise_exceptions_for_missing_entries=False, **place)
    ):
        stored = Tokenizer.from_file(path)
        for part in ("normalizer", "pre_tokenizer", "model", "decoder"):
            setattr(tokenizer.backend_tokenizer, part, getattr(stored, part))


def load_tokenizer(name: str) -> Any:
    """Returns the tokenizer that `gaudi_hf` uses for a checkpoint. A fair comparison gives it to `hf` too."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    follow_tokenizer_file(tokenizer, name)
    return tokenizer
