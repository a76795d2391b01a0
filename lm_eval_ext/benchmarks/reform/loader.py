"""Reads any dataset into items, as its task file declares it."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lm_eval_ext.benchmarks.reform.datasets import Boxes, Dataset
from lm_eval_ext.benchmarks.reform.file_index import FileIndex, ImageSpan
from lm_eval_ext.benchmarks.reform.images import Box, EmbeddedImage, ImageFile, ItemImage
from lm_eval_ext.benchmarks.reform.items import ReformItem, ReformQuestion
from lm_eval_ext.benchmarks.reform.records import DataFile, DataRecord
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.skipping import Skips

DISTRACTORS = 3
YES_NO = ("yes", "no")
MAX_COORDINATE = 2**16
MAX_CROP_PIXELS = 2**26
MAX_ROUNDS = 200


@dataclass(frozen=True)
class DatasetContents:
    # The items are in the file's order.
    items: list[ReformItem]
    pool: tuple[str, ...]
    # The instructions in the file's header. Most files have none.
    instructions: tuple[str, ...]


def load(
    dataset: Dataset,
    paths: Mapping[str, Path],
    indexes: Mapping[str, FileIndex],
    image_dir: Path | None,
    capitalize: bool,
    skips: Skips,
) -> DatasetContents:
    """Returns the items. `paths` and `indexes` have the names in `Dataset.files` as their keys."""
    files = {name: DataFile.parse(path, indexes[name], skips.official) for name, path in paths.items()}
    main = files[dataset.file]
    header = main.wrapper("data") or DataRecord(main.path, 1, {})
    _check_header(header, dataset)
    pool = _pool(files[dataset.pool]) if dataset.pool else ()
    records, questions_of = _records(dataset, files, str.capitalize if capitalize else str, skips)
    if not records:
        kind = f" of the type '{dataset.question_type}'" if dataset.question_type else ""
        raise InputError(f"{main.path} holds no questions{kind}.")
    items, asked = [], 0
    seen: Counter[str] = Counter()
    for position, record in enumerate(records, dataset.first_id):
        with skips.record():
            record.expect(_expected(dataset, record))
            name = record.string(dataset.fields["id"]) if "id" in dataset.fields else str(position)
            seen[name] += 1
            # Upstream does not need its ids to be unique, so a repeated id is another item and not an error.
            name += f"~{seen[name]}" if seen[name] > 1 else ""
            questions = questions_of(record, name)
            image = _image(dataset, record, main, image_dir or main.path.parent)
            items.append(ReformItem(name, questions, asked, image))
            asked += len(questions)
    instructions = header.strings("instructs")[:5] if "instructs" in header else ()
    return DatasetContents(items, pool, instructions)


def _check_header(header: DataRecord, dataset: Dataset) -> None:
    for key, expected in dataset.header.items():
        found = header.get(key, expected)
        if found != expected and _header_text(found) != _header_text(expected):
            raise header.error(
                f"'{key}' is {json.dumps(found)[:80]}, but {dataset.name} expects {json.dumps(expected)}. "
                "Check that this is the right file; in a file of your own, leave that key out."
            )


def _header_text(value: object) -> str:
    """Returns a header value as comparable text, since a version may be stored as a number."""
    return str(value).strip().casefold().removesuffix(".0")


def _pool(file: DataFile) -> tuple[str, ...]:
    pool = tuple(dict.fromkeys(file.rows[0].strings("choice")))
    if len(pool) <= DISTRACTORS:
        raise file.rows[0].error(f"'choice' must hold more than {DISTRACTORS} different answers, not {len(pool)}.")
    return pool


def _image_field(dataset: Dataset, record: DataRecord) -> str:
    # Raw dialogue files have no base64, and their images are named by the dialogue's id.
    fallback = dataset.fields["id"] if dataset.shape == "dialog" else None
    keys = (dataset.preferred_image, dataset.fields["image"], fallback)
    return next((key for key in keys if key and key in record), dataset.fields["image"])


def _expected(dataset: Dataset, record: DataRecord) -> list[str]:
    fields = {**dataset.fields, "image": _image_field(dataset, record)}
    return [*fields.values(), *dataset.appended.values(), *([dataset.boxes.field] if dataset.boxes else [])]


def _records(
    dataset: Dataset, files: Mapping[str, DataFile], cased: Callable[[str], str], skips: Skips
) -> tuple[Sequence[DataRecord], Callable[[DataRecord, str], tuple[ReformQuestion, ...]]]:
    """Returns the records, and a function that gives the questions of a record from the record and its id."""
    main = files[dataset.file]
    if dataset.shape == "dialog":
        data = main.rows[0].child("data")
        data.expect(["questions", "answers", "dialogs"])
        questions = [cased(text if text.endswith("?") else f"{text}?") for text in data.strings("questions")]
        answers = [cased(text) for text in data.strings("answers")]
        return data.children("dialogs", "dialogue"), lambda record, name: _rounds(record, name, questions, answers)
    if dataset.annotations:
        records, golds = _annotated(dataset, main, files[dataset.annotations], skips)
        return records, lambda record, name: (_tdiuc_question(record, name, golds),)
    return main.records("data"), lambda record, name: (_question(dataset, record, name),)


def _annotated(
    dataset: Dataset, main: DataFile, annotations: DataFile, skips: Skips
) -> tuple[list[DataRecord], dict[str, DataRecord]]:
    notes = {}
    for note in annotations.records("annotations"):
        with skips.record():
            notes[note.string("question_id")] = note
    kept = []
    for record in main.records("questions"):
        with skips.record():
            name = record.string("question_id")
            if name not in notes:
                raise record.error(f"question {name} has no annotation in {annotations.path}.")
            if notes[name].string("question_type") == dataset.question_type:
                kept.append((len(name), name, record))
    records = [record for _, _, record in sorted(kept, key=lambda entry: entry[:2])]
    # The Hub's files are already the sample that upstream takes of the raw ones.
    return records[:: dataset.raw_stride if main.wrapper("questions") else 1], notes


def _tdiuc_question(record: DataRecord, name: str, notes: Mapping[str, DataRecord]) -> ReformQuestion:
    note = notes[record.string("question_id")]
    gold = note.entry("answers", 0, note.children("answers", "answer")).string("answer")
    return ReformQuestion(name, (gold,), record.strings("question"), YES_NO if gold in YES_NO else ())


def _question(dataset: Dataset, record: DataRecord, name: str) -> ReformQuestion:
    fields = dataset.fields
    golds: tuple[str, ...]
    options: tuple[str, ...] = ()
    if dataset.shape == "choice":
        stored = dataset.options or record.strings(fields["options"])
        gold = record.pick(fields["answer"], stored) if dataset.answer_is_index else record.string(fields["answer"])
        gold, *ended = (text.removesuffix(dataset.option_suffix) + dataset.option_suffix for text in (gold, *stored))
        if record.official and gold not in ended:
            ended.append(gold)  # Upstream adds the gold to the options as it shuffles them.
        golds, options = (gold,), _with_one_gold(record, ended, gold)
    else:
        golds = (record.string(fields["answer"]),) if dataset.pool else record.strings(fields["answer"])
    trim = str.strip if dataset.trim_appended else str
    return ReformQuestion(
        name,
        golds,
        record.strings(fields["question"]) if "question" in fields else (),
        options,
        record.string(fields["slot"]) if "slot" in fields else "",
        "".join(f" {label}: {trim(record.string(field))}" for label, field in dataset.appended.items()),
    )


def _rounds(
    record: DataRecord, name: str, questions: Sequence[str], answers: Sequence[str]
) -> tuple[ReformQuestion, ...]:
    rounds = []
    for number, turn in enumerate(record.children("dialog", "round")):
        turn.expect(["question", "answer", "answer_options"])
        gold = turn.pick("answer", answers)
        indices = turn.typed("answer_options", list[int], "a list of indices")
        options = _with_one_gold(turn, [turn.entry("answer_options", index, answers) for index in indices], gold)
        rounds.append(ReformQuestion(f"{name}_{number}", (gold,), (turn.pick("question", questions),), options))
    if not 0 < len(rounds) <= MAX_ROUNDS:
        raise record.error(f"a dialogue must have from 1 to {MAX_ROUNDS} rounds, not {len(rounds)}.")
    return tuple(rounds)


def _with_one_gold(record: DataRecord, options: Sequence[str], gold: str) -> tuple[str, ...]:
    """Drops repeats of the gold's text from the options, since choosing one would be right and yet score as wrong."""
    if gold not in options:
        raise record.error(f"the answer {gold[:60]!r} is not among the options {str(list(options))[:200]}.")
    first = options.index(gold)
    return tuple(option for index, option in enumerate(options) if option != gold or index == first)


def _image(dataset: Dataset, record: DataRecord, file: DataFile, folder: Path) -> ItemImage:
    field = _image_field(dataset, record)
    stored: EmbeddedImage | ImageFile
    if isinstance(record[field], dict):
        span: ImageSpan = record.typed(field, ImageSpan, "a base64 image or a file name")
        if isinstance(span.pixels, str):
            raise record.error(f"'{field}' is not an image that can be read: {span.pixels}.")
        stored = EmbeddedImage(Path(file.file_index.file), span.start, span.length, span.digest, span.pixels)
    else:
        name = record.string(field)
        stored = ImageFile(folder, name if "." in name else dataset.image_name.format(name))
        if record.official:
            stored.locate()
    if dataset.boxes is None:
        return ItemImage(stored)
    return ItemImage(stored, _boxes(record, dataset.boxes), None if dataset.boxes.crop else dataset.boxes.thickness)


def _boxes(record: DataRecord, rule: Boxes) -> tuple[Box, ...]:
    four = tuple[float, float, float, float]
    if rule.many:
        stored = record.typed(rule.field, list[four], "a list of boxes of four numbers")
    else:
        stored = [record.typed(rule.field, four, "four numbers")]
    boxes = []
    for x, y, third, fourth in stored:
        edges = (x, y, third, fourth) if rule.corners else (x, y, x + third, y + fourth)
        if not all(abs(edge) <= MAX_COORDINATE for edge in edges):
            raise record.error(f"'{rule.field}' must lie within {MAX_COORDINATE} pixels, not at {edges}.")
        left, top, right, bottom = map(int, edges)
        if rule.crop:
            # A box under one pixel across would leave no image at all.
            right, bottom = max(right, left + 1), max(bottom, top + 1)
            if (right - left) * (bottom - top) > MAX_CROP_PIXELS:
                raise record.error(f"'{rule.field}' covers more than {MAX_CROP_PIXELS} pixels.")
        boxes.append((left, top, right, bottom))
    return tuple(boxes)
