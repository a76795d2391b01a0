"""The tasks of the 13 single-turn categories, and of v1's `simple`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lm_eval_ext.api import Answer, Conversation, Difference, Prompt, Reply, RunContext, TaskSpec, Turn, Verdict, ask
from lm_eval_ext.benchmarks.bfcl.checking.abstention import attempts_call, holds_tool_calls, is_saved_error
from lm_eval_ext.benchmarks.bfcl.checking.calls import CallChecker
from lm_eval_ext.benchmarks.bfcl.checking.failure import Failure, decoding_failure, why_no_call
from lm_eval_ext.benchmarks.bfcl.checking.own_answers import Unmatchable, as_meant
from lm_eval_ext.benchmarks.bfcl.data.items import Question, answer_row, read_questions, read_v1_questions
from lm_eval_ext.benchmarks.bfcl.dataset import BfclDataset
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import Dialect
from lm_eval_ext.benchmarks.bfcl.decoding.python import decode_python_v1
from lm_eval_ext.benchmarks.bfcl.explanation import gold_call, shown_step, user_text
from lm_eval_ext.benchmarks.bfcl.prompts.chat import CallProtocol, ChatHistory
from lm_eval_ext.benchmarks.bfcl.prompts.grammar import reply_grammar, v1_grammar
from lm_eval_ext.benchmarks.bfcl.tasks.base import (
    BfclTask,
    make_verdict,
    malformed_failure,
    missing_cause,
    missing_failure,
)
from lm_eval_ext.tool_calls.calls import DecodeError, UnsafeCall
from lm_eval_ext.tool_calls.decoding import CallDecoder


class SingleTurnTask(BfclTask[Question]):
    """Asks each question once. The reply passes if it makes the expected calls."""

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        # The user's own questions by id, with their answers as they were meant.
        self._meant = {item.id: self._as_meant(item) for item in self.items} if self.exact_strings else {}

    def load(self) -> Sequence[Question]:
        return read_questions(self.corpus, self.dataset)

    def origin(self, item: Question) -> BfclDataset:
        """Returns the category whose files hold the question, and by whose rule it is checked."""
        return self.dataset

    def _as_meant(self, item: Question) -> Question:
        dataset = self.origin(item)
        try:
            return replace(item, expected=[as_meant(call, item.functions, dataset) for call in item.expected])
        except Unmatchable as error:
            if self.corpus.is_upstreams:  # Upstream asks such a question too.
                return item
            raise answer_row(self.corpus, dataset, item.id).error(str(error)) from None

    def prompt(self, item: Question, protocol: CallProtocol) -> Prompt:
        language = self.dataset.language
        constraint = {"grammar": reply_grammar(item.functions, language)} if self.dataset.mode == "structured" else None
        return ChatHistory(protocol, item.messages, item.functions, language).prompt(constraint)

    def converse(self, item: Question, context: RunContext) -> Conversation[Answer]:
        protocol: CallProtocol = context.prepared
        prompt = self.prompt(item, protocol)
        return self.answer((yield from ask(prompt)), protocol, prompt.tools)

    def answer(self, reply: Reply, protocol: CallProtocol, tools: Sequence[Mapping[str, Any]] = ()) -> Answer:
        if reply.missing:
            return {**protocol.saved_reply(reply), "missing": missing_cause(reply)}
        return protocol.saved_reply(reply) | ({"malformed": [0]} if protocol.is_malformed(reply, tools) else {})

    def verdicts(self, item: Question, answer: Answer, dialect: Dialect) -> Iterator[Verdict]:
        yield self.check_reply(
            item.id, item, answer, dialect, lambda result: dialect.decode(result, self.prompt_decoder)
        )

    def check_reply(
        self, key: str, question: Question, answer: Answer, dialect: Dialect, decode: CallDecoder, **fields: Any
    ) -> Verdict:
        """Decodes the reply to one question, and checks its calls against the expected ones."""
        exact = self.exact_strings and not dialect.as_upstream
        question = self._meant[question.id] if exact else question
        checker = CallChecker(self.origin(question), question.functions, dialect.shown_name, exact)
        result, calls, parsed = answer["result"], [], False
        if not (failure := missing_failure(answer)):
            try:
                calls = decode(result)
                failure, parsed = checker.check(calls, question.expected), True
                if failure and not calls:
                    failure = failure._replace(reason=why_no_call(result, question.functions))
            except DecodeError as error:
                failure = decoding_failure(error, result, question.functions)
                # An empty list declines to call, although the Java and JavaScript decoders reject it.
                parsed = result == "[]"
            if answer.get("malformed") and not dialect.as_upstream:
                failure, parsed = malformed_failure(), False
        gold = json.dumps([{name: accepted} for name, accepted in question.expected], ensure_ascii=False)
        turn = Turn(user_text(question.messages), list(map(gold_call, question.expected)), [shown_step(result, calls)])
        fields |= {"parsed": parsed, "question": question.messages[-1]["content"], "gold": gold}
        return make_verdict(key, failure, result, [turn], question.functions, **fields)


class RelevanceTask(SingleTurnTask):
    """A reply passes an irrelevance item if it makes no call, and a relevance item if it makes any."""

    compares_strings = False

    def verdicts(self, item: Question, answer: Answer, dialect: Dialect) -> Iterator[Verdict]:
        result, calls, unsafe = answer["result"], [], False
        try:
            calls = dialect.decode(result)
        except DecodeError as error:
            unsafe = isinstance(error, UnsafeCall)
        called = bool(calls)
        malformed = not called and (bool(answer.get("malformed")) or holds_tool_calls(result))
        broken = not called and (malformed or unsafe or is_saved_error(result) or attempts_call(result, item.functions))
        failure, metrics, gold = missing_failure(answer), {}, "no call"
        parsed = not broken and not failure
        if malformed and not failure and not dialect.as_upstream:
            failure = malformed_failure()
        if self.dataset.kind == "relevance":
            gold = "any call"
            if not called and not failure:
                failure = Failure("relevance_error:decoder_failed", why_no_call(result, item.functions))
        else:
            if called or unsafe:
                difference = Difference("calls", "none", ", ".join(map(repr, calls))) if calls else None
                reason = "It makes a call, and none fits the question."
                failure = Failure("irrelevance_error:decoder_success", reason, difference=difference)
            metrics = {"score_strict": float(parsed and not called), "score_upstream": float(not called)}
        asked = item.messages[-1]["content"]
        turns = [Turn(user_text(item.messages), steps=[shown_step(result, calls)])]
        yield make_verdict(
            item.id, failure, result, turns, item.functions, metrics=metrics, parsed=parsed, question=asked, gold=gold
        )


class V1Task(SingleTurnTask):
    """Asks v1's questions as the .txt team's fork did, in three user messages that request a reply in JSON."""

    prompt_format = "v1_json"

    def load(self) -> Sequence[Question]:
        return read_v1_questions(self.corpus, self.dataset)

    @property
    def prompt_decoder(self) -> CallDecoder:
        return decode_python_v1

    def prompt(self, item: Question, protocol: CallProtocol) -> Prompt:
        if self.dataset.mode == "fc":
            return super().prompt(item, protocol)
        function = item.functions[0]
        texts = (self.wording["v1.task"], self.wording["v1.function"].format(function=function))
        constraint = {"grammar": v1_grammar(function)} if self.dataset.mode == "structured" else None
        messages = [*({"role": "user", "content": text} for text in texts), *item.messages]
        return Prompt(messages, constraint=constraint)
