"""What was said about one item, for `--log_samples`."""

from dataclasses import asdict, replace
from typing import Any

from lm_eval_ext.api import Reply
from lm_eval_ext.runner.client import ModelClient, StyledPrompt
from lm_eval_ext.runner.redaction import redact


class Transcript:
    def __init__(self) -> None:
        self.exchanges: list[tuple[StyledPrompt, Reply]] = []
        self.replies: list[Any] = []

    def add(self, prompt: StyledPrompt, reply: Reply) -> None:
        self.replies.append([likelihood.logprob for likelihood in reply.likelihoods] or reply.text)
        if self.exchanges and isinstance(prompt.content, list):
            earlier = self.exchanges[-1][0].content
            # A later turn repeats the earlier ones, so keeping both would grow with the square of the turns.
            if len(earlier) < len(prompt.content) and prompt.content[: len(earlier)] == earlier:
                self.exchanges.pop()
        self.exchanges.append((prompt, reply))

    def logged(self, client: ModelClient) -> dict[str, Any]:
        return {
            "arguments": [(client.shown(prompt), _settings(client, prompt)) for prompt, _ in self.exchanges],
            "resps": [[reply] for reply in self.replies],
            "filtered_resps": self.replies,
            "transcript": [
                {
                    "messages": prompt.messages,
                    "reply": reply.text,
                    **{key: value for key, value in asdict(replace(reply, text="")).items() if value},
                }
                for prompt, reply in self.exchanges
            ],
        }


def _settings(client: ModelClient, prompt: StyledPrompt) -> dict[str, Any]:
    return client.settings(prompt) | redact(dict(prompt.sampling) if not prompt.continuations else {})
