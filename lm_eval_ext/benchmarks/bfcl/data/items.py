"""Reads upstream's question and answer files into items."""

import marshal
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from lm_eval_ext.api import Message
from lm_eval_ext.benchmarks.bfcl.data import validation
from lm_eval_ext.benchmarks.bfcl.data.corpus import Corpus
from lm_eval_ext.benchmarks.bfcl.data.validation import Expected, Function
from lm_eval_ext.benchmarks.bfcl.dataset import BfclDataset
from lm_eval_ext.benchmarks.bfcl.decoding.python import decode_answer_call
from lm_eval_ext.benchmarks.bfcl.tools.simulators import MODULES, SIMULATORS
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.files import Readable
from lm_eval_ext.sources.ids import by_id
from lm_eval_ext.sources.records import Row, read_json_rows
from lm_eval_ext.tool_calls.calls import Call, DecodeError

ItemT = TypeVar("ItemT")


@dataclass(frozen=True)
class Question:
    """An item of a single-turn category."""

    id: str
    messages: Sequence[Message]
    functions: Sequence[Function]
    # The relevance and irrelevance categories expect no particular calls, and leave this empty.
    expected: Sequence[Expected]


@dataclass(frozen=True)
class Dialogue:
    """An item of a multi-turn, memory or web search category."""

    id: str
    turns: Sequence[Sequence[Message]]
    functions: Sequence[Function]
    # For multi-turn this holds the text of each turn's calls. For memory and web search it holds the accepted answers.
    expected: Sequence[Any] = ()
    # The starting state of each simulator by class name, in the order in which their functions are offered.
    states: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # For a turn, the functions that are offered only from that turn on.
    withheld: Mapping[int, Sequence[Function]] = field(default_factory=dict)
    scenario: str = ""


def content_digest(items: Iterable[Question | Dialogue]) -> str:
    """Returns the digest of the items for the signature. It covers the names of their fields too."""
    # Version 2 of marshal is canonical, and several times quicker than JSON.
    return digest(marshal.dumps([vars(item) for item in sorted(items, key=lambda item: item.id)], 2))


def read_questions(corpus: Corpus, dataset: BfclDataset) -> list[Question]:
    def question(key: str, row: Row, answer: Row | None) -> Question:
        turns = validation.turns(row)
        if len(turns) != 1:
            raise row.error(f"{dataset.category} takes one turn, and 'question' has {len(turns)}.")
        functions = validation.functions(row, row["function"], dataset.language)
        expected = validation.expected(answer, answer["ground_truth"], functions, dataset) if answer else []
        return Question(key, turns[0], functions, expected)

    return _read_items(corpus, dataset, question)


def read_v1_questions(corpus: Corpus, dataset: BfclDataset) -> list[Question]:
    """Reads v1's questions and answers, which have no ids and are matched by their position."""
    rows, answers = (_rows(corpus.file(f"{folder}{dataset.data_file}")) for folder in ("", "possible_answer/"))
    if len(rows) != len(answers):
        raise InputError(f"{answers[0].path} has {len(answers)} answers for {len(rows)} questions. Give one for each.")
    questions = []
    for number, (row, answer) in enumerate(zip(rows, answers, strict=True)):
        functions = validation.functions(row, row["function"], "python")
        if len(functions) != 1:
            raise row.error(f"v1 offers one function, and this line has {len(functions)}.")
        # v1 takes the name from the question, and one official answer has another.
        given = [{functions[0]["name"]: accepted} for accepted in answer.fields.values()]
        expected = validation.expected(answer, given, functions, dataset)
        questions.append(Question(f"simple_{number}", validation.turns(row)[0], functions, expected))
    return questions


def read_multi_turn(corpus: Corpus, dataset: BfclDataset) -> list[Dialogue]:
    docs: dict[str, list[Function]] = {}

    def dialogue(key: str, row: Row, answer: Row | None) -> Dialogue:
        assert answer
        classes = validation.field(row, "involved_classes", list[str])
        if unknown := [name for name in classes if name not in SIMULATORS]:
            raise row.error(f"there is no simulator '{unknown[0]}'. Choose from: {', '.join(SIMULATORS)}.")
        docs.update({name: _tool_docs(corpus, name) for name in classes if name not in docs})
        offered = [function for name in classes for function in docs[name]]
        withheld = {}
        for turn, names in validation.field(row, "missed_function", dict[int, list[str]], {}).items():
            withheld[turn] = [function for name in names for function in offered if function["name"] == name]
            offered = [function for function in offered if function["name"] not in names]
        turns = validation.turns(row)
        if silent := [number for number, turn in enumerate(turns) if bool(turn) == (number in withheld)]:
            raise row.error(f"turn {silent[0]} needs either messages or an entry in 'missed_function'.")
        expected = validation.field(answer, "ground_truth", list[list[str]])
        if len(expected) != len(turns):
            raise answer.error(f"'ground_truth' has {len(expected)} turns, and the question has {len(turns)}.")
        try:
            called = {call.name for turn_calls in expected for call in answer_calls(turn_calls)}
        except DecodeError as error:
            raise answer.error(f"'ground_truth' must hold Python calls with literal arguments ({error}).") from None
        if unknown := sorted(called - {function["name"] for name in classes for function in docs[name]}):
            raise answer.error(f"the answer calls '{unknown[0]}', which none of 'involved_classes' offers.")
        config = validation.field(row, "initial_config", dict[str, dict], {})
        states = {name: config.get(name, {}) for name in classes}
        return Dialogue(key, turns, offered, expected, states, withheld)

    return _read_items(corpus, dataset, dialogue)


def answer_calls(texts: Sequence[str]) -> list[Call]:
    return [decode_answer_call(text) for text in texts]


def read_agentic(corpus: Corpus, dataset: BfclDataset) -> list[Dialogue]:
    """Reads memory or web search questions. Their categories share a file, so each puts its own name into the ids."""
    functions = _tool_docs(corpus, tool_class(dataset))

    def dialogue(key: str, row: Row, answer: Row | None) -> Dialogue:
        assert answer
        turns, accepted = validation.turns(row), validation.field(answer, "ground_truth", list[str])
        if len(turns) != 1:
            raise row.error(f"{dataset.category} takes one turn, and 'question' has {len(turns)}.")
        if not accepted or not all(text.strip() for text in accepted):
            raise answer.error("'ground_truth' must list at least one answer, and none may be blank.")
        scenario = row.text("scenario") if dataset.kind == "memory" else ""
        if scenario and not scenario.replace("-", "_").isidentifier():
            raise row.error("'scenario' names a file, so it may hold only letters, digits, '-' and '_'.")
        own_id = key.replace(dataset.kind, dataset.category, 1)
        return Dialogue(own_id, turns, functions, accepted, scenario=scenario)

    return _read_items(corpus, dataset, dialogue)


def read_memory_setup(corpus: Corpus, question: Dialogue) -> list[Dialogue]:
    """Returns the conversations that fill the memory of a question's scenario, in order."""
    rows = _by_id(corpus.file(f"memory_prereq_conversation/memory_{question.scenario}.json"))
    return [
        Dialogue(key, validation.turns(row), question.functions, scenario=question.scenario)
        for key, row in rows.items()
    ]


def tool_class(dataset: BfclDataset) -> str:
    """Returns the name of the class whose methods a memory or web search task offers."""
    if dataset.tool_class is None:
        raise InputError(f"The task file of {dataset.category} must set 'tool_class' in dataset_kwargs.")
    return dataset.tool_class


def _tool_docs(corpus: Corpus, class_name: str) -> list[Function]:
    rows = _rows(corpus.tool_docs(f"{MODULES[class_name]}.json"))
    return [function for row in rows for function in validation.functions(row, row.fields, "python")]


def answer_row(corpus: Corpus, dataset: BfclDataset, key: str) -> Row:
    """Returns the line that holds an item's answer, for an error message."""
    path = corpus.file(f"possible_answer/{dataset.data_file}")
    return _rows(path)[int(key.removeprefix("simple_"))] if dataset.kind == "v1" else _by_id(path)[key]


def _read_items(corpus: Corpus, dataset: BfclDataset, build: Callable[[str, Row, Row | None], ItemT]) -> list[ItemT]:
    """Builds an item from each id, question and answer. A faulty record is an error, unless it is upstream's."""
    rows, answers, path = _by_id(corpus.file(dataset.data_file)), {}, None
    if not dataset.kind.endswith("relevance"):
        try:
            path = corpus.file(f"possible_answer/{dataset.data_file}")
        except (
            InputError
        ) as error:  # The user's questions without their answers are a mistake, which no group may skip.
            raise (Unavailable if corpus.is_upstreams else InputError)(
                f"{dataset.category} needs its answers. {error}"
            ) from None
        answers = _by_id(path)
    items = []
    for key, row in rows.items():
        try:
            if path and key not in answers:
                raise row.error(f"'{key}' has no answer in {path}. Add one.")
            items.append(build(key, row, answers.get(key)))
        except InputError as error:
            if isinstance(error, Unavailable) or not corpus.is_upstreams:
                raise
            corpus.skipped.append(str(error))
    if not items:
        raise Unavailable(f"No record of {dataset.category} can be used. {corpus.skipped[-1]}")
    return items


def _by_id(path: Readable) -> dict[str, Row]:
    return by_id(_rows(path))


def _rows(path: Readable) -> list[Row]:
    if not (rows := read_json_rows(path)):
        raise InputError(f"{path} is empty. It needs one JSON object for each line.")
    return rows
