"""Builds chat logs in OpenAI's fine-tuning format."""

import json

from lm_eval_ext import catalog
from lm_eval_ext.api import Reply, RunContext, ToolCall, drive


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "description": "", "parameters": parameters}}


def user(text="Go on."):
    return {"role": "user", "content": text}


def calling(*calls):
    """Returns an assistant's message. Each call is a name and its arguments."""
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
    listed = [{"id": f"c{n}", "type": "function", "function": function} for n, function in enumerate(functions)]
    return (
        {"role": "assistant", "content": None, "tool_calls": listed}
        if calls
        else {"role": "assistant", "content": "No."}
    )


def write_logs(folder, *logs):
    path = folder / "logs.jsonl"
    path.write_text("".join(json.dumps(log) + "\n" for log in logs))
    return path


def reply(*calls):
    return Reply(tool_calls=[ToolCall("id", name, json.dumps(arguments)) for name, arguments in calls])


def verdict(folder, tools, logged, given, name="custom_tools", **options):
    """Returns the verdict on the reply `given`, in a turn whose logged calls are `logged`."""
    path = write_logs(folder, {"messages": [user(), calling(*logged)], "tools": tools})
    task = catalog.load_task(name, {"data_dir": str(path), **options})
    answer = drive(task.converse(task.items[0], RunContext()), lambda prompts: [given])
    return task.score(task.items, [json.loads(json.dumps(answer))], {}).verdicts[0]
