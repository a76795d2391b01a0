"""Builds the system prompt of prompt mode, in the default style or in one that format sensitivity tries."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from lm_eval_ext.api import Message
from lm_eval_ext.benchmarks.bfcl.data.validation import Function
from lm_eval_ext.benchmarks.bfcl.prompts.functions import as_text
from lm_eval_ext.benchmarks.bfcl.prompts.wording import BfclWording


@dataclass(frozen=True)
class PromptStyle:
    """One way of writing the system prompt. `official_name` gives upstream's name for each field."""

    # The format of the reply, and whether it must stand between `<TOOLCALL>` tags.
    reply: str = "python"
    tagged: bool = False
    # The format in which the functions are described.
    docs: str = "json"
    layout: str = "plaintext"
    # One of upstream's two sets of instructions, `classic` and `experimental`.
    phrasing: str = "classic"

    @property
    def official_name(self) -> str:
        return (
            f"ret_fmt={self.reply}&tool_call_tag={self.tagged}&func_doc_fmt={self.docs}"
            f"&prompt_fmt={self.layout}&style={self.phrasing}"
        )

    @property
    def short_name(self) -> str:
        unusual = [word for word in (self.layout, self.phrasing) if word not in ("plaintext", "classic")]
        return "_".join([self.reply, *["tagged"] * self.tagged, f"{self.docs}docs", *unusual])


DEFAULT_STYLE = PromptStyle()
_REPLIES = ("python", "json", "verbose_xml", "concise_xml")
STYLES = [
    *(PromptStyle(*choice) for choice in product(_REPLIES, (True, False), ("python", "xml", "json"))),
    PromptStyle(layout="markdown"),
    PromptStyle(phrasing="experimental"),
]


def system_prompt(functions: Sequence[Function], wording: BfclWording, style: PromptStyle = DEFAULT_STYLE) -> str:
    phrasing = style.phrasing
    return wording[f"layout.{style.layout}"].format(
        persona=wording[f"{phrasing}.persona"],
        task=wording[f"{phrasing}.task"],
        tool_call_format=wording[f"{phrasing}.{'tagged' if style.tagged else 'untagged'}"].format(
            output_format=wording[f"example.{style.reply}"],
            param_types=wording["xml_types"] if style.reply.endswith("xml") else "",
        ),
        multiturn_behavior=wording[f"{phrasing}.turns"],
        available_tools=wording[f"{phrasing}.functions"].format(
            format=style.docs, functions=as_text(functions, style.docs, wording)
        ),
    )


def prepend_system(text: str, messages: Sequence[Message]) -> list[Message]:
    """Returns the messages with `text` at the start of the system message, which is added if there is none."""
    if messages[0]["role"] == "system":
        return [{"role": "system", "content": f"{text}\n\n{messages[0]['content']}"}, *messages[1:]]
    return [{"role": "system", "content": text}, *messages]
