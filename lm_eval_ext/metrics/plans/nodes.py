"""How a plan names its tools, and how one node refers to the output of another."""

import re

# A reference such as `<node-0>.text` stands for the output `text` of node 0.
REFERENCE = re.compile(r"<node-(\d{1,9})>\.([a-zA-Z]+)")
REFERENCE_START = "<node-"


def function_name(tool: str) -> str:
    """Returns the name of the tool's function in a code plan."""
    return tool.replace(" ", "_")
