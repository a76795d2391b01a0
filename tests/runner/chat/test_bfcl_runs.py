"""BFCL's `_fc` tasks through lm-eval, on every real template that writes calls."""

import json
import re

from lm_eval.tasks import TaskManager

from lm_eval_ext.tool_calls.calls import Call
from support.templates import Writer, written, written_calls

TASKS = ["bfcl_simple_python_fc", "bfcl_parallel_fc", "bfcl_multi_turn_base_fc"]
TYPES = {"code": "string", "count": "integer", "kilos": "float", "fast": "boolean"}
PROPERTIES = {
    **{name: {"type": kind, "description": "-"} for name, kind in TYPES.items()},
    "stops": {"type": "array", "items": {"type": "string"}, "description": "-"},
    "box": {"type": "dict", "description": "-"},
}
FUNCTION = {
    "name": "post.send",
    "description": "Sends a parcel.",
    "parameters": {"type": "dict", "properties": PROPERTIES, "required": ["code"]},
}
FULL = {
    "code": "007",
    "count": 3,
    "kilos": 2.5,
    "fast": True,
    "stops": ["Cobh", "12"],
    "box": {"lid": {"sizes": [1, 2]}},
}
TICKETS = {"current_user": "noor", "ticket_queue": [{"id": 4, "title": "Gate sticks", "status": "Open", "priority": 2}]}
# The calls that answer each question.
STEPS = {
    "Send one parcel.": [("post.send", FULL)],
    "Send two parcels.": [("post.send", FULL), ("post.send", {"code": "12", "fast": False})],
    "File a ticket, and look at the old one.": [
        ("create_ticket", {"title": "007", "priority": 3}),
        ("get_ticket", {"ticket_id": 4}),
    ],
    "Make the old one urgent.": [("edit_ticket", {"ticket_id": 4, "updates": {"title": "12", "priority": 5}})],
}


def accepted(arguments):
    return {key: [accepted(value) if key == "box" else value] for key, value in arguments.items()}


def write_data(folder):
    one, two, *dialogue = STEPS
    files = {
        name: (
            {"question": [[{"role": "user", "content": question}]], "function": [FUNCTION]},
            [{function: accepted(arguments)} for function, arguments in STEPS[question]],
        )
        for name, question in (("simple_python", one), ("parallel", two))
    }
    files["multi_turn_base"] = (
        {
            "question": [[{"role": "user", "content": question}] for question in dialogue],
            "initial_config": {"TicketAPI": TICKETS},
            "involved_classes": ["TicketAPI"],
        },
        [[repr(Call(*call)) for call in STEPS[question]] for question in dialogue],
    )
    (folder / "possible_answer").mkdir()
    for name, (item, gold) in files.items():
        (folder / f"BFCL_v4_{name}.json").write_text(json.dumps({"id": f"{name}_0", **item}))
        (folder / f"possible_answer/BFCL_v4_{name}.json").write_text(
            json.dumps({"id": f"{name}_0", "ground_truth": gold})
        )


def perfect_model(tokenizer):
    """It makes a question's calls unless the prompt shows their results."""

    def script(prompt):
        question = re.findall("|".join(map(re.escape, STEPS)), prompt)[-1]
        if re.search("Gate sticks|updated successfully", prompt.rpartition(question)[2]):
            return written(tokenizer, {"content": "Done."})
        return written_calls(tokenizer, STEPS[question])

    return Writer(script, tokenizer)


def test_a_perfect_model_scores_one_in_every_templates_format(writing_calls, evaluate, tmp_path):
    write_data(tmp_path)
    manager, scores = TaskManager(metadata={"data_dir": str(tmp_path)}), {}
    for name, tokenizer in writing_calls.items():
        results = evaluate(perfect_model(tokenizer), TASKS, task_manager=manager, bootstrap_iters=0)["results"]
        scores[name] = [results[task]["score,none"] for task in TASKS]
    assert {name: row for name, row in scores.items() if row != [1, 1, 1]} == {}
