"""What the judge is asked about an argument, and which ratings accept it."""

from lm_eval_ext.api import Review, judge_prompt
from lm_eval_ext.benchmarks.custom_tools.arguments import Mismatch
from lm_eval_ext.benchmarks.custom_tools.calls import shown
from lm_eval_ext.benchmarks.custom_tools.tools import LoggedTool

TASK = """\
Give the argument `{argument}` for a call of the tool `{tool}`, whose description is: {description}
The user's last message was: {user}"""
RUBRIC = """\
The reference and the answer are two values for one argument of a tool. Judge whether the call would do the same.
100: it would, and only the wording differs.
50: it would do part of it, or something more.
0: a fact, name, number or intent differs."""
ACCEPTED_FROM = 75


def argument_prompt(tool: LoggedTool, mismatch: Mismatch, user: str) -> str:
    task = TASK.format(argument=mismatch.where, tool=tool.name, description=tool.function["description"], user=user)
    # A server can cut a reply inside a surrogate pair, which a local judge's tokenizer refuses.
    actual = shown(mismatch.actual).encode(errors="replace").decode()
    return judge_prompt(task, shown(mismatch.expected), actual, RUBRIC)


def accepts(review: Review) -> bool:
    return review.rating is not None and review.rating >= ACCEPTED_FROM
