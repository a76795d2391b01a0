"""Plans and files for the m&ms tests."""

import json

from hypothesis import strategies as st

from lm_eval_ext.api import Reply, drive
from lm_eval_ext.benchmarks.mnms.tools import TOOLS
from lm_eval_ext.sources.files import write_text
from lm_eval_ext.sources.records import read_json_rows


def nodes(*calls):
    """Returns a plan, given pairs of a tool and its arguments."""
    return [{"id": number, "name": name, "args": arguments} for number, (name, arguments) in enumerate(calls)]


def program(*lines):
    return "\n    ".join(["def solve():", *lines])


def read_lines(path):
    return [row.fields for row in read_json_rows(path)]


def write_lines(path, rows):
    return write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def play(conversation, replies):
    """Gives the replies in turn, repeating the last, and returns the answer and the prompts."""
    prompts = []

    def respond(wave):
        prompts.extend(wave)
        reply = replies[min(len(prompts), len(replies)) - 1]
        return [Reply(reply) if isinstance(reply, str) else reply]

    return drive(conversation, respond), prompts


@st.composite
def _plans(draw):
    """Draws plans with valid tools and argument names. Values are text, files or references to earlier nodes."""
    calls = []
    for tool in draw(st.lists(st.sampled_from(list(TOOLS)), min_size=1, max_size=3)):
        outputs = [f"<node-{number}>.{key}" for number, (name, _) in enumerate(calls) for key in TOOLS[name].outputs]
        texts = [reference for reference in outputs if reference.endswith(".text")]
        words = st.text("aB 7é'{}.\"\\\n", max_size=6)
        arguments = {}
        for name, kind in TOOLS[tool].arguments.items():
            fitting = {"image": "a.jpg", "audio": "a.flac"}.get(kind, "12")
            references = texts if name == "text" else outputs
            embedded = [f"{draw(words)} {reference} {draw(words)}" for reference in texts]
            arguments[name] = draw(st.sampled_from([fitting, *references, *embedded]) | words)
        calls.append((tool, arguments))
    return nodes(*calls)


plans = _plans()
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8) | st.sampled_from(["<node-0>", "<node-0>.text {"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "args", "text", "nodes"]), inner)
    ),
    max_leaves=8,
)
