"""Reads a file of chat logs in OpenAI's fine-tuning format."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from lm_eval_ext.api import Message, digest
from lm_eval_ext.benchmarks.custom_tools.calls import MAX_CALLS, read_arguments, shown
from lm_eval_ext.benchmarks.custom_tools.tools import LoggedTool
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.records import Row, read_json_rows
from lm_eval_ext.tool_calls.calls import MAX_DEPTH, Call, too_deep

# Every turn is asked with all the messages before it, so the work for one log grows with the square of this.
MAX_MESSAGES = 2000
# APIs refuse a history in which a call has no result, and fine-tuning files often record none.
NO_RESULT = "(no result was recorded)"

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_ROLES |= {"tool": "tool", "function": "tool", "ipython": "tool"}
_CALL_IN_TEXT = re.compile(
    r"<(?:tool_?calls?|function_?calls?)>|<function=|\[TOOL_CALLS]|<[|｜](?:python_tag|tool[_▁]call)"
    r'|\A[\s`\[]*(?:json[\s\[]*)?\{\s*"(?:name|tool|function)":\s*"[^"]*",\s*"(?:arguments|parameters|args)":',
    re.IGNORECASE,
)
_THINKING_PARTS = ("thinking", "redacted_thinking", "reasoning")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class LoggedTurn:
    """An assistant turn that is asked again."""

    # The turn's index in the log's messages, and that of the last user's message before it.
    position: int
    user_position: int
    calls: tuple[Call, ...]


@dataclass(frozen=True)
class ChatLog:
    """One conversation, with its messages in the shape of `Message`."""

    id: str
    line: int
    messages: Sequence[Message]
    tools: Mapping[str, LoggedTool]
    turns: Sequence[LoggedTurn]


def read_chat_logs(path: Path) -> tuple[list[ChatLog], list[str]]:
    """Returns the conversations, and a sentence for each one that tests nothing and is left out."""
    logs, skipped, copies, tool_sets = [], [], Counter[str](), _ToolSets()
    for row in read_json_rows(path):
        try:
            log = _read_log(row, tool_sets)
        except (ValueError, RecursionError) as error:
            raise error if isinstance(error, InputError) else row.error(str(error)) from None
        if not (log.tools and log.turns):
            problem = "offers no tools" if log.turns else "has no assistant turn to ask"
            skipped.append(f"{path}, line {row.line}: the conversation {problem}.")
            continue
        copies[log.id] += 1
        logs.append(log if copies[log.id] == 1 else replace(log, id=f"{log.id}-{copies[log.id]}"))
    if not logs:
        raise InputError(
            f"{skipped[0] if skipped else f'{path} has no rows.'} Each line needs 'tools', and 'messages' in which "
            "the assistant answers a user."
        )
    return logs, skipped


class _ToolSets:
    """Reads each distinct tool and each distinct list of tools once, since most files repeat them on every line."""

    def __init__(self) -> None:
        self._tools: dict[str, LoggedTool] = {}
        self._sets: dict[str, tuple[str, dict[str, LoggedTool]]] = {}

    def read(self, listed: Sequence[Any]) -> tuple[str, dict[str, LoggedTool]]:
        """Returns a digest of the tools, and the tools by name."""
        text = shown(listed)
        if text not in self._sets:
            if too_deep(listed):
                raise ValueError(f"'tools' is nested more than {MAX_DEPTH} levels deep.")
            _refuse_half_characters(text)
            tools: dict[str, LoggedTool] = {}
            for tool in map(self._tool, listed):
                if tools.setdefault(tool.name, tool) is not tool:
                    raise ValueError(f"two different tools are called '{tool.name}'. Keep one.")
            self._sets[text] = digest([tool.function for tool in tools.values()]), tools
        return self._sets[text]

    def _tool(self, listed: Any) -> LoggedTool:
        fields = _fields(listed, "a tool")
        fields = _fields(fields.get("function", listed), "a tool")
        name, parameters = fields.get("name"), _decoded(fields.get("parameters", fields.get("inputschema", {})))
        if not isinstance(name, str) or not name:
            raise ValueError(f"a tool needs a 'function' with a 'name'. Found: {shown(listed)[:80]}")
        if not isinstance(parameters, dict):
            raise ValueError(f"the parameters of '{name}' must be a JSON Schema object.")
        # A schema without `type` and `properties` allows anything, and chat templates expect both.
        if parameters and not parameters.keys() & {"type", "properties", "$ref", "anyOf", "oneOf", "allOf"}:
            raise ValueError(f"the parameters of '{name}' must stand under 'properties', as JSON Schema has them.")
        function: dict[str, Any] = {"name": name, "description": str(fields.get("description", ""))}
        function["parameters"] = parameters or {"type": "object", "properties": {}}
        function |= {"strict": True} if fields.get("strict") else {}
        if (key := shown(function)) not in self._tools:
            try:
                self._tools[key] = LoggedTool(function)
            except ValueError as error:
                raise ValueError(f"the parameters of '{name}' are no valid JSON Schema: {error}.") from None
        return self._tools[key]


def _read_log(row: Row, tool_sets: _ToolSets) -> ChatLog:
    listed = _list(row["messages"], "messages")
    if len(listed) > MAX_MESSAGES:
        raise ValueError(f"the conversation has more than the limit of {MAX_MESSAGES:,} messages. Shorten it.")
    fields = _fields(row.fields, "a conversation")
    tools_digest, tools = tool_sets.read(_list(fields.get("tools") or fields.get("functions") or [], "tools"))
    history = _History()
    if fields.get("system"):
        history.add({"role": "system", "content": fields["system"]})
    for number, message in enumerate(listed, 1):
        try:
            history.add(_message(message), map(_message, islice(listed, number, None)))
        except ValueError as error:
            raise ValueError(f"message {number}: {error}") from None
    turns = history.turns()
    for call in (call for turn in turns for call in turn.calls):
        if call.name not in tools:
            raise ValueError(f"the assistant calls '{call.name}', which 'tools' does not offer. Add the tool.")
    _refuse_half_characters(shown(history.messages))
    name = digest([tools_digest, history.messages, [turn.position for turn in turns]])
    return ChatLog(name, row.line, history.messages, tools, turns)


def _message(value: Any) -> dict[str, Any]:
    """Returns a message's fields, with its role's usual name. A content of null beside nothing else is empty."""
    fields = _fields(value, "a message")
    role = _ROLES.get(str(fields.get("role")).strip().lower(), fields.get("role"))
    empty = "content" in value and role != "user" and fields.keys() <= {"role", "name", "weight"}
    return fields | {"role": role} | ({"content": ""} if empty else {})


class _History:
    """Collects the messages of one log, and pairs each result with its call."""

    def __init__(self) -> None:
        self.messages: list[dict[str, Any]] = []
        self._asked: set[int] = set()
        self._call_ids: set[str] = set()
        # The calls that await a result, each with the id that the file gave it.
        self._waiting: list[tuple[Any, dict[str, Any]]] = []

    def add(self, fields: Mapping[str, Any], later: Iterable[Mapping[str, Any]] = ()) -> None:
        role = fields["role"]
        if role not in _ROLES.values():
            raise ValueError(f"its role is {shown(role)[:40]}, but must be one of {', '.join(_ROLES)}.")
        if role == "tool":
            return self._add_result(fields)
        same_turn = self._waiting and role == "assistant" and self._result_follows(fields, later)
        while self._waiting and not same_turn:
            self._append_result(0, NO_RESULT)
        if role == "assistant":
            return self._add_assistant(fields)
        if "content" not in fields:
            raise ValueError("it has no 'content'.")
        return self.messages.append({"role": role, "content": _text(fields["content"])})

    def turns(self) -> list[LoggedTurn]:
        """Returns the turns to ask. A greeting before the user has spoken is none."""
        turns, user = [], None
        for position, message in enumerate(self.messages):
            user = position if message["role"] == "user" else user
            if position in self._asked and user is not None:
                functions = [call["function"] for call in message.get("tool_calls", ())]
                turns.append(LoggedTurn(position, user, tuple(Call(f["name"], f["arguments"]) for f in functions)))
        return turns

    def _result_follows(self, fields: Mapping[str, Any], later: Iterable[Mapping[str, Any]]) -> bool:
        """Whether the calls just made get a result after this assistant's message, which then belongs to their turn."""
        if self.messages[-1]["role"] != "assistant":
            return False
        ids = [given_id for given_id, _ in self._waiting if given_id is not None]
        answered = False
        # A later message that is malformed is refused when its own turn comes.
        with suppress(ValueError):
            for message in islice(chain([fields], later), 2 * MAX_CALLS):
                if message["role"] == "tool":
                    if message.get("toolcallid") in ids:
                        return True
                    answered = True
                elif message["role"] != "assistant" or answered:
                    break
                # Files that give every call the same id answer the latest of them.
                for call in _list(message.get("toolcalls", []), "tool_calls"):
                    ids = [given_id for given_id in ids if given_id != _fields(call, "a call").get("id")]
        return False

    def _add_assistant(self, fields: Mapping[str, Any]) -> None:
        listed = _list(fields.get("toolcalls", []), "tool_calls") or list(filter(None, [fields.get("functioncall")]))
        text = _text(fields.get("content", fields.get("refusal", "")))
        if len(listed) + len(self._waiting) > MAX_CALLS:
            raise ValueError(f"it has more than the limit of {MAX_CALLS} calls.")
        misnamed = any("call" in key and value for key, value in fields.items())
        if not listed and (misnamed or _CALL_IN_TEXT.search(text) or not fields.keys() & {"content", "refusal"}):
            raise ValueError("an assistant's calls must stand in 'tool_calls', and its words in 'content'.")
        # Some logs give a turn's words, and each of its calls, a message of their own. A model writes them at once.
        calls = [call for _, call in self._waiting]
        if self.messages and self.messages[-1]["role"] == "assistant":
            text = "\n\n".join(filter(None, (self.messages.pop()["content"], text)))
        if (weight := fields.get("weight", 1)) not in (0, 1):
            raise ValueError(f"its weight is {shown(weight)[:40]}, but must be 0 or 1.")
        if listed or not calls:
            (self._asked.add if weight else self._asked.discard)(len(self.messages))
        calls += [self._call(_fields(call, "a call")) for call in listed]
        self.messages.append({"role": "assistant", "content": text, **({"tool_calls": calls} if calls else {})})

    def _call(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        function = _fields(fields["function"], "a call's function") if "function" in fields else fields
        name, given_id = function.get("name"), fields.get("id")
        if not isinstance(name, str):
            raise ValueError("a call needs a 'function' with a 'name' and 'arguments'.")
        if "arguments" not in function and function.keys() - {"name", "id", "type", "index"}:
            raise ValueError(f"the call to '{name}' has no 'arguments'. Found: {', '.join(function)}.")
        try:
            written = function.get("arguments", "")
            # Some files hold the JSON text of the JSON text.
            arguments = read_arguments(json.loads(written) if str(written)[:1] == '"' else written)
        except ValueError as error:
            raise ValueError(
                f"the arguments of '{name}' are no JSON object ({error}). Mend them, or remove the conversation."
            ) from None
        # Files that were written for training often give every call the same id, or none.
        usable = isinstance(given_id, str) and given_id and given_id not in self._call_ids
        call_id = str(given_id) if usable else digest([len(self._call_ids), name])[:9]
        self._call_ids.add(call_id)
        call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        self._waiting.append((given_id, call))
        return call

    def _add_result(self, fields: Mapping[str, Any]) -> None:
        wanted_id, wanted_name, content = fields.get("toolcallid"), fields.get("name"), fields.get("content", "")
        fitting = [
            n for n, (given_id, _) in enumerate(self._waiting) if None in (wanted_id, given_id) or given_id == wanted_id
        ]
        if not fitting:
            raise ValueError("it is the result of no call in the assistant's message before it. Check 'tool_call_id'.")
        named = (n for n in fitting if self._waiting[n][1]["function"]["name"] == wanted_name)
        parts = (
            isinstance(content, list)
            and content
            and all(isinstance(p, dict) and p.get("type") == "text" and "text" in p for p in content)
        )
        self._append_result(
            next(named, fitting[0]), _text(content) if parts or isinstance(content, str) else shown(content)
        )

    def _append_result(self, index: int, text: str) -> None:
        _, call = self._waiting.pop(index)
        name = call["function"]["name"]
        self.messages.append({"role": "tool", "name": name, "tool_call_id": call["id"], "content": text})


def _fields(value: Any, what: str) -> dict[str, Any]:
    """Returns an object's fields without those that are null. `tool_calls` and `toolCalls` both become `toolcalls`."""
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a JSON object, not {shown(value)[:40]}.")
    return {_plain_key(key): inner for key, inner in value.items() if inner is not None}


@lru_cache(maxsize=1024)
def _plain_key(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()


def _decoded(value: Any) -> Any:
    """Tables and data set libraries store a nested value as its JSON text."""
    with suppress(ValueError):
        return json.loads(value) if isinstance(value, str) else value
    return value


def _list(value: Any, name: str) -> list[Any]:
    if not isinstance(listed := _decoded(value) if value != "" else [], list):
        raise ValueError(f"'{name}' must be a list, not {shown(value)[:40]}.")
    return listed


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    texts = []
    for part in content if isinstance(content, list) else [content]:
        fields = _fields(part, "a content that is not text")
        if fields.get("type") in _THINKING_PARTS:
            continue
        if not isinstance(text := fields.get("text", fields.get("refusal")), str):
            raise ValueError(f"its content has a part of the type {shown(fields.get('type'))[:40]}. Only text is read.")
        texts.append(text)
    return "\n".join(texts)


def _refuse_half_characters(text: str) -> None:
    if _LONE_SURROGATE.search(text):
        raise ValueError("the conversation holds half of a character (a lone surrogate). Remove it.")
