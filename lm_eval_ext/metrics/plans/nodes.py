"""How a plan names its tools, and how one node refers to the output of another."""

import re

# `<node-0>.text`: the output `text` of node 0.
REFERENCE = re.compile(r"<node-(\d{1,9})>\.([a-zA-Z]+)")
REFERENCE_START = "<node-"


def function_name(tool: str) -> str:
    """A tool's name in code and in labels."""
    return tool.replace(" ", "_")
