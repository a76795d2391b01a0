"""Applies a chat template exactly as it is. This needs the tokenizer or processor, and no model."""

import datetime
import json
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

from jinja2 import TemplateError

from lm_eval_ext.api import Message
from lm_eval_ext.api.task import DEFAULT_DATE
from lm_eval_ext.runner.chat import images

Tools: TypeAlias = Sequence[Mapping[str, Any]]


class Renderer:
    def __init__(self, tokenizer: Any, processor: Any, arguments: Mapping[str, Any]) -> None:
        """`arguments` are the user's variables for the template, such as `enable_thinking`."""
        self.processor, self.arguments = processor, dict(arguments)
        # The processor of a vision-language model may have a template of its own.
        self.owner = processor if getattr(processor, "chat_template", None) else tokenizer
        self.text: Any = getattr(self.owner, "chat_template", None)
        holder = next((one for one in (self.owner, tokenizer) if getattr(one, "response_template", None)), None)
        # What holds a `response_template` that this version of transformers can apply, if anything does.
        self.response_parser = holder if hasattr(holder, "parse_response") else None

    def apply(
        self,
        messages: Sequence[Message],
        tools: Tools = (),
        image_count: int = 0,
        prefill: str = "",
        date: datetime.date = DEFAULT_DATE,
        **variables: Any,
    ) -> str:
        if prefill:
            messages = [*messages, {"role": "assistant", "content": prefill}]
        options: dict[str, Any] = {"add_generation_prompt": not prefill, "continue_final_message": bool(prefill)}
        options |= self.arguments | variables
        if "strftime_now" in (text := self._chosen_text(bool(tools))):
            options["chat_template"] = _fixed_clock(date) + text
        messages = images.for_template(self.processor, messages, image_count)
        render = partial(self.owner.apply_chat_template, messages, tokenize=False, **options)
        try:
            return render(tools=list(tools) or None)
        except (TemplateError, TypeError):  # Some templates insist on a list of tools, if only an empty one.
            return render(tools=[_spelled_out_tool(tool) for tool in tools])

    def probe(self, messages: Sequence[Message], tools: Tools = (), **variables: Any) -> str:
        """Returns the text of a made-up conversation, or "" if the template refuses it."""
        try:
            return self.apply(messages, tools, **variables)
        except Exception:  # A template is a program, and may raise any error.
            return ""

    def _chosen_text(self, has_tools: bool) -> str:
        """Returns the template that transformers would choose, for a tokenizer that has several."""
        chosen = self.arguments.get("chat_template")
        if not isinstance(self.text, Mapping):
            return chosen or self.text
        name = chosen or ("tool_use" if has_tools and "tool_use" in self.text else "default")
        return self.text.get(name, name)


@cache
def _fixed_clock(date: datetime.date) -> str:
    """Returns a macro that hides transformers' `strftime_now`. A function cannot be passed to a template."""
    values = {f"%{letter}": date.strftime(f"%{letter}") for letter in "aAbBcdDeFGhHIjmMpRSTuUVwWxXyYzZ"}
    values |= {f"%-{letter}": values[f"%{letter}"].lstrip("0") or "0" for letter in "dHIjm"}
    filters = "".join(f" | replace({code!r}, {value!r})" for code, value in values.items())
    # Jinja drops the line break after the block, and the template then begins as it would alone.
    return "{% macro strftime_now(format) %}{{ format" + filters + " }}{% endmacro %}\n"


def _spelled_out_tool(tool: Mapping[str, Any]) -> dict[str, Any]:
    """Some templates fail on a tool that leaves out what JSON Schema lets it leave out."""
    function = {"description": "", **tool["function"]}
    parameters = _spelled_out({"type": "object", **(function.get("parameters") or {})})
    return {**tool, "function": function | {"parameters": parameters}}


def _spelled_out(schema: Any) -> Any:
    if not isinstance(schema, Mapping):
        return schema
    full = {"description": "", **schema}
    if {"enum", "oneOf"} & schema.keys() and not isinstance(schema.get("default", ""), str):
        full["default"] = json.dumps(schema["default"])  # Templates join the default of a choice to their text.
    if schema.get("type") == "array":
        full["items"] = _spelled_out(schema.get("items", {}))
    if schema.get("type") == "object":
        properties = {name: _spelled_out(inner) for name, inner in (schema.get("properties") or {}).items()}
        full = {"required": [], "additionalProperties": {}, **full, "properties": properties}
    return full
