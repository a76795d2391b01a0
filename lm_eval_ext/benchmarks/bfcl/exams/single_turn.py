"""The 13 single-turn categories, and v1's `simple`."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from lm_eval_ext.api import Answer, Conversation, Prompt, Reply, RunContext, Verdict, ask
from lm_eval_ext.benchmarks.bfcl.checking.abstention import attempts_call, is_saved_error
from lm_eval_ext.benchmarks.bfcl.checking.calls import CallChecker
from lm_eval_ext.benchmarks.bfcl.checking.failure import Failure
from lm_eval_ext.benchmarks.bfcl.data.items import Question, read_questions, read_v1_questions
from lm_eval_ext.benchmarks.bfcl.decoding.calls import DecodeError, Refused
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import Decoder
from lm_eval_ext.benchmarks.bfcl.decoding.python import decode_python_v1
from lm_eval_ext.benchmarks.bfcl.exams.base import BfclExam, missing_failure, verdict
from lm_eval_ext.benchmarks.bfcl.prompts.chat import MAX_NEW_TOKENS, Chat
from lm_eval_ext.benchmarks.bfcl.prompts.grammar import reply_grammar, v1_grammar


class CallExam(BfclExam[Question]):
    """The reply must be the expected calls."""

    def load(self) -> Sequence[Question]:
        return read_questions(self.corpus, self.category)

    def prompt(self, item: Question) -> Prompt:
        language = self.category.language
        constraint = {"grammar": reply_grammar(item.functions, language)} if self.mode == "structured" else None
        return Chat(self.channel, item.messages, item.functions, language).prompt(constraint)

    def converse(self, item: Question, setup: RunContext) -> Conversation[Answer]:
        return self.answer((yield from ask(self.prompt(item))))

    def answer(self, reply: Reply) -> Answer:
        missing = {"missing": "too_long" if reply.too_long else "cut_off"} if reply.missing else {}
        return {"result": self.channel.result(reply), **missing}

    def verdicts(self, item: Question, answer: Answer) -> Iterator[Verdict]:
        checker = CallChecker(self.category, item.functions, self.dialect.spelling)
        yield self.judged(item.id, item, answer, checker, self.prompted)

    def judged(
        self, key: str, question: Question, answer: Answer, checker: CallChecker, decoder: Decoder, **fields: Any
    ) -> Verdict:
        parsed = False
        if not (failure := missing_failure(answer)):
            try:
                failure = checker.check(self.dialect.decode(answer["result"], decoder), question.expected)
                parsed = True
            except DecodeError as error:
                failure = Failure(error.kind, f"The reply does not decode: {error}.")
                parsed = answer["result"] == "[]"  # It declines, though upstream's Java decoder calls it misshapen.
        gold = json.dumps([{name: accepted} for name, accepted in question.expected], ensure_ascii=False)
        asked = question.messages[-1]["content"]
        return verdict(key, failure, answer["result"], parsed=parsed, question=asked, gold=gold, **fields)


class RelevanceExam(CallExam):
    """Irrelevance passes without a call, and relevance with any call."""

    def verdicts(self, item: Question, answer: Answer) -> Iterator[Verdict]:
        result, called, refused = answer["result"], False, False
        try:
            called = bool(self.dialect.decode(result))
        except DecodeError as error:
            refused = isinstance(error, Refused)
        broken = not called and (refused or is_saved_error(result) or attempts_call(result, item.functions))
        failure, metrics, gold = missing_failure(answer), {}, "no call"
        parsed = not broken and not failure
        if self.category.kind == "relevance":
            gold = "any call"
            if not called and not failure:
                failure = Failure("relevance_error:decoder_failed", "It makes no readable call.")
        else:
            if called or refused:
                failure = Failure("irrelevance_error:decoder_success", "It makes a call, and none fits the question.")
            metrics = {"score_strict": float(parsed and not called), "score_upstream": float(not called)}
        asked = item.messages[-1]["content"]
        yield verdict(item.id, failure, result, metrics=metrics, parsed=parsed, question=asked, gold=gold)


class V1Exam(CallExam):
    """As the .txt fork ran it: three user messages, and a reply in JSON."""

    prompted_format = "v1_json"

    def load(self) -> Sequence[Question]:
        return read_v1_questions(self.corpus, self.category)

    @property
    def prompted(self) -> Decoder:
        return decode_python_v1

    def prompt(self, item: Question) -> Prompt:
        if self.mode == "fc":
            return super().prompt(item)
        function = item.functions[0]
        texts = (self.wording["v1.task"], self.wording["v1.function"].format(function=function))
        constraint = {"grammar": v1_grammar(function)} if self.mode == "structured" else None
        messages = [*({"role": "user", "content": text} for text in texts), *item.messages]
        return Prompt(messages, MAX_NEW_TOKENS, constraint=constraint)
