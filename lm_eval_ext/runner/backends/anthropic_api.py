"""The back end for `anthropic-chat`. lm-eval can send only text there, so litellm translates tools and images."""

from typing import Any

from lm_eval_ext.errors import require
from lm_eval_ext.runner.backends.api import ApiBackend, Payload


class AnthropicBackend(ApiBackend):
    GRAMMAR_FIELDS = ()

    def takes_json_schema(self) -> bool:
        return False

    def _build(self, sent: Any, settings: dict[str, Any], seed: int | None) -> Payload:
        settings.pop("stop", None)
        tools = settings.pop("tools", None)
        # Anthropic refuses a message without content, and joins the messages on both sides of it.
        messages = [m for m in sent if m["role"] == "tool" or m.get("tool_calls") or str(m["content"] or "").strip()]
        payload = super()._build(messages, settings, seed)
        # Where no stop string is left, lm-eval sends a list of one null.
        payload["stop_sequences"] = [stop for stop in payload["stop_sequences"] if stop]
        if tools or any(m["role"] == "tool" or not isinstance(m["content"], str) for m in messages):
            payload |= self._translated(messages, tools)
        return payload

    def _translated(self, messages: list[Any], tools: Any) -> Payload:
        require("litellm", "litellm", "Sending tools or images to Anthropic")
        import litellm

        config = litellm.AnthropicConfig()
        options = config.map_openai_params({"tools": tools} if tools else {}, {}, self.name, drop_params=False)
        body = config.transform_request(self.name, messages, options, litellm_params={}, headers={})
        return {name: body[name] for name in ("messages", "system", "tools") if name in body}
