"""Collects the prompts and replies of one item, for `--log_samples`."""

from dataclasses import asdict, replace
from typing import Any

from lm_eval_ext.api import Reply
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.generation import ConfiguredPrompt
from lm_eval_ext.runner.redaction import redact


class Transcript:
    def __init__(self) -> None:
        self.exchanges: list[tuple[ConfiguredPrompt, Reply]] = []
        self.replies: list[Any] = []
        self.filtered_replies: list[Any] = []

    def add(self, prompt: ConfiguredPrompt, reply: Reply, filtered_text: str) -> None:
        logprobs = [likelihood.logprob for likelihood in reply.likelihoods]
        calls = " ".join(f"{call.name}({call.arguments})" for call in reply.tool_calls)
        self.replies.append(logprobs or (reply.raw_text if calls else "") or reply.text or calls)
        self.filtered_replies.append(logprobs or filtered_text or calls)
        if self.exchanges and isinstance(prompt.content, list):
            earlier = self.exchanges[-1][0].content
            # A later turn repeats the earlier ones, so keeping both would grow with the square of the turns.
            if len(earlier) < len(prompt.content) and prompt.content[: len(earlier)] == earlier:
                self.exchanges.pop()
        self.exchanges.append((prompt, reply))

    def logged(self, client: ModelClient) -> dict[str, Any]:
        return {
            "arguments": [(client.formatter.render(prompt), _settings(client, prompt)) for prompt, _ in self.exchanges],
            "resps": [[reply] for reply in self.replies],
            "filtered_resps": self.filtered_replies,
            "transcript": [
                {
                    "messages": prompt.messages,
                    "reply": reply.text,
                    **{key: value for key, value in asdict(replace(reply, text="")).items() if value},
                }
                for prompt, reply in self.exchanges
            ],
        }


def _settings(client: ModelClient, prompt: ConfiguredPrompt) -> dict[str, Any]:
    return client.formatter.settings(prompt) | redact(dict(prompt.sampling) if not prompt.continuations else {})
