import os
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


passed_golden_tests = []


def pytest_addoption(parser):
    parser.addoption("--require-golden", action="store_true", help="Fail unless the tests of ../shared run.")


def pytest_itemcollected(item):
    if "shared" in getattr(item, "fixturenames", ()):
        item.add_marker("golden")


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed and "golden" in report.keywords:
        passed_golden_tests.append(report.nodeid)


def pytest_sessionfinish(session):
    is_worker = hasattr(session.config, "workerinput")
    if session.config.getoption("--require-golden") and not is_worker and not passed_golden_tests:
        print("\nNo test of the golden files passed.")
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def shared(pytestconfig):
    """The folder of specifications, real rows and golden values that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        reason = "the golden files are not beside the checkout, in ../shared"
        pytest.fail(reason) if pytestconfig.getoption("--require-golden") else pytest.skip(reason)
    return folder


@pytest.fixture(scope="session")
def upstream():
    """From a benchmark's name to upstream's checkout at the pinned commit, below $LM_EVAL_EXT_UPSTREAM."""

    def checkout(benchmark):
        root = os.environ.get("LM_EVAL_EXT_UPSTREAM")
        if not root or not (Path(root) / benchmark).is_dir():
            pytest.skip(f"needs upstream's checkout in $LM_EVAL_EXT_UPSTREAM/{benchmark}")
        return Path(root) / benchmark

    return checkout


@pytest.fixture(autouse=True)
def no_data_setting(monkeypatch):
    monkeypatch.delenv("LM_EVAL_EXT_DATA", raising=False)


@pytest.fixture(autouse=True)
def journals(tmp_path_factory, monkeypatch):
    """The folder of this test's journals, so that a run which a test breaks off is never resumed by another test."""
    folder = tmp_path_factory.getbasetemp() / f"journals-{uuid.uuid4()}"
    monkeypatch.setattr("lm_eval_ext.runner.journal.FOLDER", folder)
    return folder


@pytest.fixture
def sample(monkeypatch, no_data_setting):
    monkeypatch.setenv("LM_EVAL_EXT_DATA", "sample")


@pytest.fixture
def plain_task(tmp_path):
    """An ordinary lm-eval task, on which a model that always replies "1" scores a half."""
    (tmp_path / "rows.jsonl").write_text('{"q": "a", "a": "1"}\n{"q": "b", "a": "2"}\n')
    return {
        "task": "plain",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tmp_path / "rows.jsonl")}},
        "test_split": "test",
        "doc_to_text": "q",
        "doc_to_target": "a",
        "metric_list": [{"metric": "exact_match"}],
    }


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a random-weight Llama with SmolLM2's tokenizer and chat template."""
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    folder = tmp_path_factory.mktemp("tiny-model")
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        max_position_embeddings=8192,
        initializer_range=0.3,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def evaluate(monkeypatch):
    """`simple_evaluate`, without its slow survey of the machine."""
    from lm_eval import evaluator

    monkeypatch.setattr(evaluator, "add_env_info", lambda results: None)

    def run(model, tasks, **arguments):
        return evaluator.simple_evaluate(model=model, tasks=[tasks] if isinstance(tasks, str) else tasks, **arguments)

    return run
