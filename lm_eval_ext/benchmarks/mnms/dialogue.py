"""The feedback loop: parse, verify, execute, and ask again while the budget lasts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lm_eval_ext.api import Conversation, Message, Prompt, ask
from lm_eval_ext.benchmarks.mnms.execution.executor import Workspace
from lm_eval_ext.benchmarks.mnms.parsing import parse
from lm_eval_ext.benchmarks.mnms.plans import Mode
from lm_eval_ext.benchmarks.mnms.prompts import Finding, feedback, preamble, question
from lm_eval_ext.benchmarks.mnms.verifier import verify
from lm_eval_ext.benchmarks.mnms.wording import Wording

END = "TERMINATE"
# Upstream sets no limit. A gold plan that quotes a whole news article fits in this.
MAX_TOKENS = 1024
# The most of a finding that the model is shown, so that one tool's output cannot fill its context.
MAX_FINDING_CHARS = 4000


@dataclass(frozen=True)
class Planner:
    wording: Wording
    mode: Mode
    verify: bool
    max_reply: int
    constraint: dict[str, Any] | None = None

    @cached_property
    def _preamble(self) -> str:
        return preamble(self.wording, self.mode)

    def plan(self, request: str, workspace: Workspace | None, stop: list[str]) -> Conversation[dict[str, Any]]:
        """With a `workspace`, plans are executed. The answer has the fields of upstream's predictions."""
        opening: list[Message] = [
            {"role": "system", "content": self.wording.system},
            {"role": "user", "content": self._preamble + question(self.wording, self.mode, request)},
        ]
        messages: list[Message] = []
        prediction: Any = []
        stages, parsed = [], False
        for follow_ups in range(self.max_reply + 1):
            reply = yield from ask(Prompt(opening + messages, MAX_TOKENS, stop, constraint=self.constraint))
            if reply.too_long:
                break
            messages.append({"role": "assistant", "content": reply.text})
            finding, content = parse(self.wording, self.mode, reply.text)
            if finding.ok:
                parsed = True
                finding = self._examine(content, workspace) or finding
                if self.mode != "step":
                    prediction = content  # Even a rejected plan stands until another parses.
                elif finding.ok:
                    prediction.append(content)
            if follow_ups == self.max_reply or self._ends(finding, END in reply.text):
                break
            if not finding.ok:
                stages.append(finding.stage)
            shown = replace(finding, message=finding.message[:MAX_FINDING_CHARS])
            messages.append({"role": "user", "content": feedback(self.wording, self.mode, shown)})
        answer = {"prediction": prediction, "parsed": parsed, "feedback_types": stages, "messages": messages}
        return answer | ({"outages": workspace.outages} if workspace and workspace.outages else {})

    def _examine(self, content: Any, workspace: Workspace | None) -> Finding | None:
        """The finding of the last stage that ran."""
        finding = verify(self.wording, self.mode, content) if self.verify else None
        if workspace is None or (finding and not finding.ok):
            return finding
        outcome = workspace.run(content, self.mode)
        if outcome.error:
            return Finding("execution", False, self.wording.say("not_executed", type(outcome.error), outcome.error))
        last = next(reversed(outcome.outputs.items()), ("", ""))
        return Finding("execution", True, self.wording.say("executed", *last))

    def _ends(self, finding: Finding, terminates: bool) -> bool:
        if self.mode == "step":
            return terminates and (finding.ok or finding.stage != "verification")
        return finding.ok or (terminates and finding.stage == "parsing")
