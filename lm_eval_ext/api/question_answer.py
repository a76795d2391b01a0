"""A ready-made task for benchmarks in which each item is a question with a gold answer."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_ext.api.conversation import Conversation, Prompt, ask
from lm_eval_ext.api.shuffle import stratified_shuffle
from lm_eval_ext.api.task import Answer, BenchmarkTask, Provenance, RunContext, SavedAnswers, Settings, TaskSpec
from lm_eval_ext.api.verdicts import Scores, Verdict
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.ids import by_id
from lm_eval_ext.sources.records import Row, read_json_rows


@dataclass(frozen=True)
class Doc(Row):
    """One row of the data. `doc["name"]` gives a field, or an error that names the file and the line."""

    id: str


class QuestionAnswerTask(BenchmarkTask[Doc]):
    """Asks each question once and scores the reply. For a dialogue, override `converse` and return the last reply."""

    supports_doc_to_text = True

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        root = spec.source.root
        rows = [row if isinstance(row, Row) else Row(root, n, dict(row)) for n, row in enumerate(self.load(root), 1)]
        if not rows:
            raise InputError(f"{root} holds no questions for {spec.name}.")
        keyed = by_id(rows) if any("id" in row for row in rows) else {str(n): row for n, row in enumerate(rows)}
        self.items = stratified_shuffle(Doc(row.path, row.line, row.fields, key) for key, row in keyed.items())
        self.provenance = Provenance(
            data=digest([[doc.id, doc.fields, self.doc_to_target(doc)] for doc in self.items]),
            wording=digest([self.doc_to_text(doc) for doc in self.items]),
            official_data=spec.source.kind != "folder",
            official_wording=True,
        )

    @abstractmethod
    def load(self, folder: Path) -> Iterable[Row | Mapping[str, Any]]:
        """Returns the rows of the data. A row's id is its field `id`, or else its position."""

    @abstractmethod
    def doc_to_text(self, doc: Doc) -> str:
        """Returns the question as the model sees it."""

    @abstractmethod
    def doc_to_target(self, doc: Doc) -> str:
        """Returns the gold answer."""

    def score_reply(self, doc: Doc, reply: str) -> float:
        """Returns a score from 0 to 1. By default the reply must equal the gold answer, in any letter case."""
        return float(reply.strip().casefold() == str(self.doc_to_target(doc)).strip().casefold())

    def question(self, doc: Doc, context: RunContext) -> str:
        """Returns `doc_to_text`, unless a task file replaces it."""
        return context.doc_to_text(self.doc(doc)) if context.doc_to_text else self.doc_to_text(doc)

    def converse(self, item: Doc, context: RunContext) -> Conversation[Answer]:
        text = self.question(item, context)
        reply = yield from ask(Prompt([{"role": "user", "content": text}] if context.chat_requested else text))
        return None if reply.missing else reply.text

    def score(self, items: Sequence[Doc], answers: Sequence[Answer], settings: Settings) -> Scores:
        return Scores([self._verdict(doc, answer) for doc, answer in zip(items, answers, strict=True)])

    def read_answers(self, path: Path) -> SavedAnswers:
        """Reads JSON Lines with the fields `id` and `reply`."""
        return SavedAnswers({key: row.text("reply") for key, row in by_id(read_json_rows(path)).items()})

    def doc(self, item: Doc) -> Mapping[str, Any]:
        return item.fields

    def _verdict(self, doc: Doc, reply: str | None) -> Verdict:
        score = 0.0 if reply is None else float(self.score_reply(doc, reply))
        if not 0 <= score <= 1:
            raise InputError(
                f"{type(self).__name__}.score_reply gave {score} for item {doc.id}. It must be from 0 to 1."
            )
        return Verdict(
            doc.id,
            score,
            parsed=reply is not None,
            error="no answer" if reply is None else None if score else "wrong",
            question=self.doc_to_text(doc),
            reply=reply,
            gold=str(self.doc_to_target(doc)),
        )
