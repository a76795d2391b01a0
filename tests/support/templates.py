"""Tokenizers with a given chat template, and models that write exactly what a template would."""

import json
import re

from tokenizers import Tokenizer
from tokenizers.models import BPE
from transformers import PreTrainedTokenizerFast

from lm_eval_ext.api import Prompt
from lm_eval_ext.runner.client import ModelClient
from support.scripted import ScriptedLM

CHAT = [{"role": "system", "content": "Rules."}, {"role": "user", "content": "Hello."}]
TURNS = (
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)
# The templates that cannot be given tools, by the start of the reason.
REFUSED = {
    "has a chat template that ignores tools": [
        "HuggingFaceTB-SmolLM3-3B",
        "deepseek-ai-DeepSeek-R1-Distill-Llama-8B",
        "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B",
        "deepseek-ai-DeepSeek-V3.1",
        "google-gemma-2-2b-it",
        "llama-cpp-rwkv-world",
        "microsoft-Phi-3.5-mini-instruct",
    ],
    "has a chat template that fails": ["MiroThinker", "fireworks-ai-llama-3-firefunction-v2", "llama-cpp-deepseek-r1"],
    "has a chat template that does not show how": [
        "Kimi-K2-Instruct",
        "Kimi-K2-Thinking",
        "LFM2-8B-A1B",
        "LFM2.5-Instruct",
    ],
}
REASONS = {name: reason for reason, names in REFUSED.items() for name in names}
# This template asks for its format in words, and never writes a call.
DESCRIBES = "ibm-granite-granite-3.3-2B-Instruct"
_QUESTION = {"role": "user", "content": "Well?"}


def tokenizer_with(template, **options):
    """It has no vocabulary, so it renders chats and cannot encode them."""
    empty = Tokenizer(BPE())
    options = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template, **options}
    return PreTrainedTokenizerFast(tokenizer_object=empty, **options)


def real_tokenizer(shared, name):
    return tokenizer_with((shared / "templates" / f"{name}.jinja").read_text(encoding="utf-8"))


def ask(lm, *arguments, **fields):
    return ModelClient(lm).respond([Prompt(*arguments, **fields)])[0]


def tool(name, **types):
    """Every keyword that some template insists on is there."""
    more = {"object": {"additionalProperties": {}, "properties": {}}, "array": {"items": {"type": "string"}}}
    properties = {key: {"type": kind, "description": "-", **more.get(kind, {})} for key, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": []}
    return {"type": "function", "function": {"name": name, "description": "-", "parameters": parameters}}


class Writer(ScriptedLM):
    """Writes `script(prompt)`, a character for each token, and goes on from wherever a later request leaves off."""

    max_length = 10**7

    def __init__(self, script, tokenizer=None, **template_arguments):
        super().__init__(script if callable(script) else lambda _: script, tokenizer)
        self.chat_template_args, self.replies = template_arguments, {}

    def tok_encode(self, text, **_):
        return text

    def generate_until(self, requests):
        self.waves.append([request.args for request in requests])
        return [self._continue(*request.args) for request in requests]

    def _continue(self, context, settings):
        text = self._rest(context)
        if text is None:
            text = self.replies[context] = self.script(context)
        text = text[: settings["max_gen_toks"]]
        for stop in settings["until"]:
            text = text.partition(stop)[0]
        return text

    def _rest(self, context):
        """Returns what is left of a reply whose beginning ends the context. White space may differ."""
        for prompt, reply in reversed(self.replies.items()):
            begun = re.sub(r"\s", "", context.removeprefix(prompt))
            if context.startswith(prompt) and re.sub(r"\s", "", reply).startswith(begun):
                end = [0, *(found.end() for found in re.finditer(r"\S", reply))][len(begun)]
                return reply[end:].lstrip() if context[-1].isspace() and begun else reply[end:]
        return None


def written(tokenizer, message, **variables):
    """Returns what follows the prompt in the template's own rendering of the assistant's message."""

    def render(*messages, **more):
        tools = [tool("f", x="string")]
        text = tokenizer.apply_chat_template([_QUESTION, *messages], tools, tokenize=False, **variables, **more)
        return re.findall(r"<[^<>]*>|\w+|.", text.partition(_QUESTION["content"])[2], re.DOTALL)

    prompt, turn = render(add_generation_prompt=True), render({"role": "assistant", **message})
    plain = render({"role": "assistant", "content": "Plain"})
    end = _in_common(turn[::-1], plain[: plain.index("Plain") : -1])
    return "".join(turn[_in_common(prompt, turn) : len(turn) - end]).removeprefix(prompt[-1].strip())


def _in_common(one, other):
    pairs = list(zip(one, other, strict=False))
    return next((place for place, (left, right) in enumerate(pairs) if left != right), len(pairs))


def written_calls(tokenizer, calls, **variables):
    """Returns the calls, each a name and its arguments, as the template writes them."""

    def write(some, encode):
        functions = [{"name": name, "arguments": encode(arguments)} for name, arguments in some]
        listed = [{"id": f"abcdefg{n:02d}", "type": "function", "function": f} for n, f in enumerate(functions)]
        return written(tokenizer, {"content": "", "tool_calls": listed}, **variables)

    for encode in (dict, json.dumps):
        try:
            text = write(calls, encode)
        except TypeError:  # The template takes arguments only as JSON text.
            continue
        except Exception:  # The template takes only one call.
            break
        if all(text.count(name) >= [other for other, _ in calls].count(name) for name, _ in calls):
            return text
    return "".join(write([call], dict) for call in calls)
