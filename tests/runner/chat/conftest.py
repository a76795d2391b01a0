import pytest

from support.templates import DESCRIBES, REASONS, real_tokenizer


@pytest.fixture(scope="session")
def tokenizers(shared):
    return {path.stem: real_tokenizer(shared, path.stem) for path in sorted((shared / "templates").glob("*.jinja"))}


@pytest.fixture(scope="session")
def writing_calls(tokenizers):
    return {name: tokenizer for name, tokenizer in tokenizers.items() if name not in (*REASONS, DESCRIBES)}
