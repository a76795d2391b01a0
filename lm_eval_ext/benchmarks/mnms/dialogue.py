"""The feedback loop: parse, verify, execute, and ask again while the budget lasts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lm_eval_ext.api import Conversation, Message, Prompt, ask
from lm_eval_ext.benchmarks.mnms.execution.executor import Workspace
from lm_eval_ext.benchmarks.mnms.parsing import parse
from lm_eval_ext.benchmarks.mnms.plans import PlanFormat
from lm_eval_ext.benchmarks.mnms.prompts import StageResult, feedback, preamble, question
from lm_eval_ext.benchmarks.mnms.verifier import verify
from lm_eval_ext.benchmarks.mnms.wording import Wording

END = "TERMINATE"
# The most of a result that the model is shown, so that one tool's output cannot fill its context.
MAX_FEEDBACK_CHARS = 4000


@dataclass(frozen=True)
class Planner:
    wording: Wording
    plan_format: PlanFormat
    verify: bool
    max_reply: int
    constraint: dict[str, Any] | None = None

    @cached_property
    def _preamble(self) -> str:
        return preamble(self.wording, self.plan_format)

    def plan(self, request: str, workspace: Workspace | None, stop: list[str]) -> Conversation[dict[str, Any]]:
        """With a `workspace`, plans are executed. The answer has the fields of upstream's predictions."""
        opening: list[Message] = [
            {"role": "system", "content": self.wording.system},
            {"role": "user", "content": self._preamble + question(self.wording, self.plan_format, request)},
        ]
        messages: list[Message] = []
        prediction: Any = []
        stages, parsed = [], False
        for follow_ups in range(self.max_reply + 1):
            reply = yield from ask(Prompt(opening + messages, stop=stop, constraint=self.constraint))
            if reply.too_long:
                break
            messages.append({"role": "assistant", "content": reply.text})
            result, content = parse(self.wording, self.plan_format, reply.text)
            if result.ok:
                parsed = True
                result = self._examine(content, workspace) or result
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
        return answer | ({"outages": workspace.outages} if workspace and workspace.outages else {})

    def _examine(self, content: Any, workspace: Workspace | None) -> StageResult | None:
        """The result of the last stage that ran."""
        result = verify(self.wording, self.plan_format, content) if self.verify else None
        if workspace is None or (result and not result.ok):
            return result
        outcome = workspace.run(content, self.plan_format)
        if outcome.error:
            return StageResult("execution", False, self.wording.say("not_executed", type(outcome.error), outcome.error))
        last = next(reversed(outcome.outputs.items()), ("", ""))
        return StageResult("execution", True, self.wording.say("executed", *last))

    def _ends(self, result: StageResult, terminates: bool) -> bool:
        if self.plan_format == "step":
            return terminates and (result.ok or result.stage != "verification")
        return result.ok or (terminates and result.stage == "parsing")
