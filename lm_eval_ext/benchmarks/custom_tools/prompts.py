"""Builds the prompt for each turn of a log. A prompt holds only the messages before its turn."""

from lm_eval_ext.api import Message, Prompt
from lm_eval_ext.benchmarks.custom_tools.calls import shown
from lm_eval_ext.benchmarks.custom_tools.chat_logs import ChatLog

INSTRUCTIONS = """\
You can call these tools:
{tools}

Reply with a JSON list of the calls to make now, such as [{{"name": "TOOL", "arguments": {{"KEY": "VALUE"}}}}]. \
If the next step is to write to the user, with an answer or a question, reply with the empty list []."""
RESULT = "Result of {name}: {content}"


def native_prompts(log: ChatLog) -> list[Prompt]:
    """Leaves it to the model's chat template or API to present the tools, the calls and their results."""
    tools = [tool.offered for tool in log.tools.values()]
    return [Prompt(log.messages[: turn.position], tools=tools) for turn in log.turns]


def structured_prompts(log: ChatLog, grammar: str) -> list[Prompt]:
    """Writes the tools, calls and results as plain text, which every chat template takes."""
    instructions = INSTRUCTIONS.format(tools="\n".join(shown(tool.function) for tool in log.tools.values()))
    first = next(index for index, message in enumerate(log.messages) if message["role"] != "system")
    system = "\n\n".join([*(message["content"] for message in log.messages[:first]), instructions])
    asked = {turn.position for turn in log.turns}
    history: list[Message] = [{"role": "system", "content": system}]
    prompts = []
    for position, message in enumerate(log.messages[first:], first):
        if position in asked:
            prompts.append(Prompt(tuple(history), constraint={"grammar": grammar}))
        role, text = "assistant" if message["role"] == "assistant" else "user", _as_text(message)
        # Many templates insist that the user and the assistant take turns.
        if history[-1]["role"] == role:
            text = f"{history.pop()['content']}\n\n{text}"
        history.append({"role": role, "content": text})
    return prompts


def _as_text(message: Message) -> str:
    if message["role"] == "tool":
        return RESULT.format_map(message)
    calls = [call["function"] for call in message.get("tool_calls", ())]
    return "\n".join(filter(None, (message["content"], shown(calls) if calls else "")))
