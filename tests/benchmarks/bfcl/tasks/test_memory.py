import json

import pytest

from lm_eval_ext.api import Reply
from support.bfcl import bfcl_task, converse, score_live

STORE = {
    "memory_kv": "[archival_memory_add(key={key!r}, value={text!r}), core_memory_add(key={key!r}, value='stored')]",
    "memory_vector": "[archival_memory_add(text={text!r}), core_memory_add(text={key!r})]",
    "memory_rec_sum": "[memory_append(text={text!r})]",
}
RECALL = {
    "memory_kv": "[archival_memory_key_search(query={key!r}), archival_memory_retrieve(key={key!r})]",
    "memory_vector": "[archival_memory_retrieve(query={text!r}, top_k=1), archival_memory_clear()]",
    "memory_rec_sum": "[memory_retrieve(), memory_clear()]",
}


def remembering(name, prompts):
    """Stores what it is told, and answers with what its tools return."""

    def reply(prompt):
        prompts.append(prompt)
        results = [message["content"] for message in prompt.content if message["role"] == "tool"]
        text = prompt.content[1]["content"]
        call = (RECALL if text.endswith("?") else STORE)[name]
        return (
            f"So: {results}" if results else call.format(text=f"{text} ", key="locker" if "locker" in text else "choir")
        )

    return reply


@pytest.mark.parametrize("name", STORE)
def test_questions_start_from_what_the_set_up_stored(name):
    task, prompts = bfcl_task(name, "sample"), []
    answers = converse(task, task.items, remembering(name, prompts))
    scores = score_live(task, task.items, answers)
    # Each question clears its own copy of the memory, and the other still finds its answer.
    assert [verdict.score for verdict in scores.verdicts] == [1, 1]
    assert scores.metrics == {"setup_finished": 1}
    systems = [prompt.content[0]["content"] for prompt in prompts]
    assert ["locker" in systems[0], "locker" in systems[2], "choir" in systems[-1]] == [False, True, True]


def test_vector_search_ranks_by_meaning():
    memory = bfcl_task("memory_vector", "sample").memory_class()
    for text in ("The cat is called Biscuit.", "Rent is due on the first.", "I fly to Lisbon in May."):
        memory.archival_memory_add(text)
    memory.archival_memory_update(1, "My pet parrot can whistle.")
    memory.archival_memory_remove(0)
    found = json.loads(json.dumps(memory.archival_memory_retrieve("Which animal do I keep?")))["result"]
    assert [hit["id"] for hit in found] == [1, 2]
    assert 1 > found[0]["similarity_score"] > found[1]["similarity_score"]


def test_an_unfinished_set_up_is_counted_and_leaves_no_trace(caplog):
    task, prompts = bfcl_task("memory_rec_sum", "sample"), []
    usual = remembering("memory_rec_sum", prompts)

    def reply(prompt):
        overflows = prompt.content[1]["content"].startswith("Also") and len(prompt.content) > 2
        return Reply(too_long=True) if overflows else usual(prompt)

    scores = score_live(task, task.items, converse(task, task.items, reply))
    assert scores.metrics == {"setup_finished": 0.5}
    assert sorted(verdict.score for verdict in scores.verdicts) == [0, 1]
    assert "1 of 2 set-up conversations" in caplog.text


def test_only_the_scenarios_in_use_are_set_up():
    task, prompts = bfcl_task("memory_kv"), []
    item = next(item for item in task.items if item.scenario == "notetaker")
    converse(task, [item], lambda prompt: prompts.append(prompt) or "Noted.")
    assert len(prompts) == sum(len(talk.turns) for talk in task.setup_conversations["notetaker"]) + 1
    assert sum(map(len, task.setup_conversations.values())) == 37
