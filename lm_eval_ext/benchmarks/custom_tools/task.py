"""Asks every assistant turn of the user's chat logs, has a judge rate the arguments named for it, and scores them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from lm_eval_ext.api import (
    Answer,
    BenchmarkTask,
    Conversation,
    InputError,
    Provenance,
    RunContext,
    Scores,
    Settings,
    TaskSpec,
    Verdict,
    digest,
    rate,
    rating,
    stratified_shuffle,
    together,
)
from lm_eval_ext.benchmarks.custom_tools import judging, prompts
from lm_eval_ext.benchmarks.custom_tools.answers import LogAnswer, native_answer, parse_answer, structured_answer
from lm_eval_ext.benchmarks.custom_tools.arguments import Mismatch
from lm_eval_ext.benchmarks.custom_tools.chat_logs import NO_RESULT, ChatLog, LoggedTurn, read_chat_logs
from lm_eval_ext.benchmarks.custom_tools.matching import CallMatch
from lm_eval_ext.benchmarks.custom_tools.options import ToolsOptions
from lm_eval_ext.benchmarks.custom_tools.rules import ArgumentRules
from lm_eval_ext.benchmarks.custom_tools.verdicts import labels, turn_verdict
from lm_eval_ext.logs import log as logger
from lm_eval_ext.metrics.breakdown import row_names
from lm_eval_ext.sources.own_file import find_own_file
from lm_eval_ext.tool_calls.grammar import tools_grammar

NEEDS_JUDGE = (
    "The option 'arguments' leaves an argument to a judge, so name one in the option 'judge', such as ORG/MODEL."
)


class ToolsTask(BenchmarkTask[ChatLog]):
    """An item is one log, and each of its turns has a verdict."""

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        options: ToolsOptions = spec.options
        self._path = find_own_file(spec.name, spec.source, (".jsonl", ".json", ".ndjson"))
        logs, self.skipped = read_chat_logs(self._path)
        self.items = stratified_shuffle(logs)
        self._rules, self._judged = ArgumentRules(options.arguments), "judge" in options.arguments.values()
        self._rules.refuse_unmatched(logs)
        self._grammars: dict[int, str] = {}
        self.judge = options.chosen_judge()
        if self.judge and not self._judged:
            raise InputError(
                """The judge has nothing to rate. Give the option 'arguments': {"TOOL.ARGUMENT": "judge"}"""
            )
        wording = [NO_RESULT, prompts.INSTRUCTIONS, prompts.RESULT, judging.TASK, judging.RUBRIC, rating.RULES]
        # There is no official wording for this to differ from.
        self.provenance = Provenance(digest([log.id for log in self.items]), digest(wording), False, True)

    def settings(self, context: RunContext | None) -> Settings:
        # `score` signs the judge as `rated_by`. Signed as an option, it would be loaded whenever the run is read.
        return {"arguments": dict(self.spec.options.arguments), "rated_by": None}

    def check_scoring(self) -> None:
        if self._judged and not self.judge:
            raise InputError(NEEDS_JUDGE)

    def check(self, items: Sequence[ChatLog]) -> None:
        invalid = []
        for log in items:
            calls = (call for turn in log.turns for call in turn.calls)
            found = filter(None, (log.tools[call.name].violation(call.arguments) for call in calls))
            invalid += [(log.line, violation) for violation in found]
            if self.spec.dataset.structured:
                self._grammar(log)
        if invalid:
            logger.warning(
                "%d logged calls break their tool's schema, so a model that keeps to it fails them. %s, line %d: %s",
                *(len(invalid), self._path, *min(invalid)),
            )

    def check_model(self, items: Sequence[ChatLog], context: RunContext) -> None:
        if self.spec.dataset.structured:
            if not context.supports_grammar:
                raise InputError(
                    f"{self.spec.name} holds the replies to a grammar, which this model cannot follow. Use --model "
                    "gaudi_hf, or run custom_tools."
                )
        elif problem := context.why_no_tools():
            raise InputError(
                f"{self.spec.name} needs a model that takes tools, and this one {problem}. Run "
                "custom_tools_structured, which puts the tools in the prompt."
            )

    def converse(self, item: ChatLog, context: RunContext) -> Conversation[Answer]:
        # The history is the recorded one, so no turn waits for another.
        if self.spec.dataset.structured:
            turns = list(map(structured_answer, (yield prompts.structured_prompts(item, self._grammar(item)))))
        else:
            replies = yield prompts.native_prompts(item)
            turns = [native_answer(reply, item.tools) for reply in replies]
        return msgspec.to_builtins(LogAnswer(turns))

    def review(self, item: ChatLog, answer: Answer, context: RunContext) -> Conversation[Answer]:
        turns = parse_answer(item, answer).turns
        asked = self._judge_prompts(item, LogAnswer(turns))
        reviews = yield from together(rate(prompt, actual, context) for prompt, actual in asked.items())
        return msgspec.to_builtins(LogAnswer(turns, context.model_name, reviews))

    def score(self, items: Sequence[ChatLog], answers: Sequence[Answer], settings: Settings) -> Scores:
        parsed = [parse_answer(log, answer) for log, answer in zip(items, answers, strict=True)]
        judges = {answer.judge for answer in parsed} if self._judged else {None}
        if len(judges) > 1:
            raise InputError("These answers were not all rated by the same judge. Name a judge to rate them again.")
        counts = Counter(label for log in items for turn in log.turns for label in labels(turn))
        rows = row_names(counts.elements())
        verdicts = [
            verdict for log, answer in zip(items, parsed, strict=True) for verdict in self._verdicts(log, answer, rows)
        ]
        reviews = [review for answer in parsed for review in answer.reviews] if self._judged else []
        unrated = {"unrated": sum(review.rating is None for review in reviews) / len(reviews)} if reviews else {}
        details = {
            "turns": len(verdicts),
            "turns_by_tool": dict(counts.most_common()),
            "errors": dict(Counter(verdict.error for verdict in verdicts if verdict.error)),
        }
        return Scores(verdicts, unrated, details, {"rated_by": judges.pop()})

    def doc(self, item: ChatLog) -> Mapping[str, Any]:
        return {"messages": item.messages, "tools": [tool.offered for tool in item.tools.values()]}

    def _grammar(self, log: ChatLog) -> str:
        """Logs with the same tools share one mapping of them, and so one grammar."""
        if id(log.tools) not in self._grammars:
            try:
                self._grammars[id(log.tools)] = tools_grammar([tool.offered for tool in log.tools.values()])
            except InputError as error:
                raise InputError(f"{self._path}, line {log.line}: {error}") from None
        return self._grammars[id(log.tools)]

    def _judge_prompts(self, log: ChatLog, answer: LogAnswer) -> dict[str, str]:
        """Returns what the judge must be asked about a log, each prompt with the model's value in it."""
        return {
            _judge_prompt(log, turn, name, mismatch): str(mismatch.actual)
            for turn, reply in zip(log.turns, answer.turns, strict=True)
            for name, mismatch in CallMatch(turn.calls, reply.decoded_calls() or [], log.tools, self._rules).for_judge()
        }

    def _verdicts(self, log: ChatLog, answer: LogAnswer, rows: Mapping[str, str]) -> list[Verdict]:
        ratings = {review.asked: judging.accepts(review) for review in answer.reviews}
        if self._judged and not ratings.keys() >= set(map(digest, self._judge_prompts(log, answer))):
            raise InputError(f"Some of these answers have not been rated. {NEEDS_JUDGE}")

        def accepted(turn: LoggedTurn, name: str, mismatch: Mismatch) -> bool:
            return ratings.get(digest(_judge_prompt(log, turn, name, mismatch)), False)

        return [turn_verdict(log, index, turn, self._rules, accepted, rows) for index, turn in enumerate(answer.turns)]


def _judge_prompt(log: ChatLog, turn: LoggedTurn, name: str, mismatch: Mismatch) -> str:
    return judging.argument_prompt(log.tools[name], mismatch, log.messages[turn.user_position]["content"])
