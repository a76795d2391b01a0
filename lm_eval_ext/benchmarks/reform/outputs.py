"""Finds and reads upstream's output files, which hold the options, the gold and the prediction for each variant."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import msgspec

from lm_eval_ext.benchmarks.reform.answers import VariantAnswer
from lm_eval_ext.benchmarks.reform.datasets import Dataset, Method, all_datasets
from lm_eval_ext.benchmarks.reform.items import ReformItem, ReformQuestion
from lm_eval_ext.benchmarks.reform.records import DataRecord, read_data_file
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.logs import log

# Under likelihood, upstream's scorer needs an integer even where the model gave no answer.
NO_CHOICE = -1
_NAME = re.compile(r"(.+)_(SingleChoice|OCROpenEnded|KIEOpenEnded|Generation)_(generation|likelihood)_.*\.json")


def output_name(dataset: Dataset, model: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9.-]+", "-", model.rstrip("/").rpartition("/")[2])[:100]
    return f"{dataset.upstream}_{dataset.formulation}_{dataset.method}_lm-eval_{plain}.json"


def _candidates(path: Path, method: Method) -> list[str]:
    """Returns the ids of the datasets for which upstream would give a file this name."""
    named = _NAME.fullmatch(path.name)
    if not named or named[3] != method:
        return []
    # Upstream's loaders for open text take either of its two formulations.
    kind = named[2].replace("KIE", "OCR")
    return [
        d.id for d in all_datasets().values() if (d.upstream, d.formulation.replace("KIE", "OCR")) == (named[1], kind)
    ]


def find_output(dataset: Dataset, location: Path) -> Path:
    if not location.is_dir():
        if _NAME.fullmatch(location.name) and dataset.id not in _candidates(location, dataset.method):
            raise Unavailable(f"By its name, {location} is not the output of {dataset.name} by {dataset.method}.")
        return location
    fitting = [
        path for path in sorted(location.resolve().rglob("*.json")) if dataset.id in _candidates(path, dataset.method)
    ]
    found = []
    for path in fitting:
        candidates = _candidates(path, dataset.method)
        folders = (re.sub(r"[ -]", "_", part.casefold()).removeprefix("reform_") for part in reversed(path.parts))
        named = next((name for folder in folders if (name := folder.removesuffix("_likelihood")) in candidates), None)
        if len(candidates) == 1 or named == dataset.id:
            found.append(path)
    if len(found) > 1:
        raise InputError(f"{location} holds several outputs of {dataset.name}. Name one: {', '.join(map(str, found))}")
    if found:
        return found[0]
    if fitting:
        raise Unavailable(
            f"Upstream names the outputs of several datasets as it does {fitting[0]}. "
            f"If that is {dataset.name}'s, name the file itself, or put it in a folder called {dataset.id}."
        )
    raise Unavailable(f"{location} holds no {dataset.upstream}_{dataset.formulation}_{dataset.method}_*.json.")


def read_output(dataset: Dataset, path: Path) -> list[tuple[ReformItem, list[VariantAnswer]]]:
    """Returns the items that the file's questions and golds make, each with the answers to its variants."""
    questions: dict[str, dict[int, ReformQuestion]] = defaultdict(dict)
    answers = defaultdict(list)
    golds: dict[str, dict[tuple[str, ...], int]] = defaultdict(dict)
    for record in read_data_file(path).rows:
        name, question, answer = _read_variant(dataset, record)
        known = golds[question.id]
        if (number := known.setdefault(question.gold, len(known) + 1)) > 1 and not dataset.has_options:
            name = f"{name}~{number}"  # Another question under the same id.
            question = replace(question, id=name)
        questions[name].setdefault(answer.round, question)
        answers[name].append(msgspec.structs.replace(answer, question="".join(question.phrasings)))
    disputed = sum(len(known) > 1 for known in golds.values())
    if disputed and dataset.has_options:
        log.warning(
            "%s: the copies of %d questions disagree on the right option, so upstream's shuffling has damaged the "
            "labels or the saved options. The file is scored as it stands; only a new run gives sound figures.",
            path,
            disputed,
        )
    read = []
    for name, rounds in questions.items():
        if gaps := set(range(len(rounds))) - set(rounds):
            raise InputError(f"{path}: dialogue {name} has other rounds, but none with round_id {min(gaps)}.")
        read.append((ReformItem(name, tuple(rounds[number] for number in range(len(rounds)))), answers[name]))
    return read


def _read_variant(dataset: Dataset, record: DataRecord) -> tuple[str, ReformQuestion, VariantAnswer]:
    gold_field = "references" if dataset.shape == "caption" else "answer"
    extra = ["answer_options"] * dataset.has_options + ["round_id"] * (dataset.shape == "dialog")
    record.expect(["sample_id", "prediction", gold_field, *extra])
    name = record.string("sample_id")
    phrasings = (record["question"],) if isinstance(record.get("question"), str) else ()
    prediction = _prediction(record, dataset)
    if not dataset.has_options:
        return name, ReformQuestion(name, record.strings(gold_field), phrasings), VariantAnswer(prediction)
    options = record.strings("answer_options")
    question = ReformQuestion(name, (record.pick("answer", options),), phrasings)
    gold = record.typed("answer", int, "an index")
    if dataset.shape != "dialog":
        return name, question, VariantAnswer(prediction, options, gold)
    round = record.typed("round_id", int, "a whole number")
    return name.removesuffix(f"_{round}"), question, VariantAnswer(prediction, options, gold, round)


def _prediction(record: DataRecord, dataset: Dataset) -> str | int | None:
    if record["prediction"] is None:
        return None
    if dataset.method == "likelihood":
        index = record.typed("prediction", int, "an option's index (replies belong to the task without _likelihood)")
        return None if index < 0 else index
    if dataset.has_options and isinstance(record["prediction"], int):
        raise record.error(f"'prediction' is an option's index. Score it as reform_{dataset.id}_likelihood.")
    return " ".join(record.strings("prediction"))
