"""The feedback loop: parse, verify, execute, and ask again while the budget lasts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lm_eval_ext.api import Conversation, Message, Prompt, ask
from lm_eval_ext.api.conversation import EMPTY_REPLY
from lm_eval_ext.benchmarks.mnms.execution.executor import PlanExecutor
from lm_eval_ext.benchmarks.mnms.parsing import parse
from lm_eval_ext.benchmarks.mnms.plans import PlanFormat
from lm_eval_ext.benchmarks.mnms.prompts import StageResult, feedback, preamble, question
from lm_eval_ext.benchmarks.mnms.verifier import verify
from lm_eval_ext.benchmarks.mnms.wording import PlanningWording

END = "TERMINATE"
# Feedback is cut to this length, so that one tool's output cannot fill the model's context.
MAX_FEEDBACK_CHARS = 4000


@dataclass(frozen=True)
class Planner:
    wording: PlanningWording
    plan_format: PlanFormat
    verify: bool
    max_reply: int
    constraint: dict[str, Any] | None = None

    @cached_property
    def _preamble(self) -> str:
        return preamble(self.wording, self.plan_format)

    def plan(self, request: str, executor: PlanExecutor | None, stop: list[str]) -> Conversation[dict[str, Any]]:
        """Asks for a plan, and returns the fields of upstream's predictions.

        Plans are executed if there is an `executor`.
        """
        opening: list[Message] = [
            {"role": "system", "content": self.wording.system},
            {"role": "user", "content": self._preamble + question(self.wording, self.plan_format, request)},
        ]
        messages: list[Message] = []
        prediction: Any = []
        stages, parsed = [], False
        for follow_ups in range(self.max_reply + 1):
            history = [turn if turn["content"].strip() else {**turn, "content": EMPTY_REPLY} for turn in messages]
            reply = yield from ask(Prompt(opening + history, stop=stop, constraint=self.constraint))
            if reply.refusal:
                prediction, parsed = [], False
            if reply.too_long or reply.refusal:
                break
            messages.append({"role": "assistant", "content": reply.text})
            result, content = parse(self.wording, self.plan_format, reply.text)
            if result.ok:
                parsed = True
                result = self._verify_and_execute(content, executor) or result
                if self.plan_format != "step":
                    prediction = content  # Even a rejected plan stands until another parses.
                elif result.ok:
                    prediction.append(content)
            if follow_ups == self.max_reply or self._ends(result, END in reply.text):
                break
            if not result.ok:
                stages.append(result.stage)
            shown = replace(result, message=result.message[:MAX_FEEDBACK_CHARS])
            messages.append({"role": "user", "content": feedback(self.wording, self.plan_format, shown)})
        answer = {"prediction": prediction, "parsed": parsed, "feedback_types": stages, "messages": messages}
        if reply.missing:
            answer |= {"refusal": reply.refusal} if reply.refusal else {"unanswered": True}
        return answer | ({"outages": executor.outages} if executor and executor.outages else {})

    def _verify_and_execute(self, content: Any, executor: PlanExecutor | None) -> StageResult | None:
        """Verifies and executes a plan if the options ask for it, and returns the last stage's result."""
        result = verify(self.wording, self.plan_format, content) if self.verify else None
        if executor is None or (result and not result.ok):
            return result
        execution = executor.run(content, self.plan_format)
        if execution.error:
            return StageResult(
                "execution", False, self.wording.say("not_executed", type(execution.error), execution.error)
            )
        last = next(reversed(execution.outputs.items()), ("", ""))
        return StageResult("execution", True, self.wording.say("executed", *last))

    def _ends(self, result: StageResult, terminates: bool) -> bool:
        if self.plan_format == "step":
            return terminates and (result.ok or result.stage != "verification")
        return result.ok or (terminates and result.stage == "parsing")
