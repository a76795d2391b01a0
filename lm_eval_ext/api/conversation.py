"""Prompts, replies and conversations.

A conversation is a generator that yields a list of prompts and receives the list of their replies. It never calls a
model itself, so the runner can batch the requests of any number of conversations.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

if TYPE_CHECKING:
    import PIL.Image

T = TypeVar("T")
Out = TypeVar("Out")
In = TypeVar("In")

# A message has the shape that chat templates take: `role` and `content`. An assistant's may have `tool_calls`, each
# `{"id", "type": "function", "function": {"name", "arguments": dict}}`, and a tool's has `name` and `tool_call_id`.
# An assistant's message may also have its reply's `provider_fields` under that key, and its thinking under
# `reasoning_content`.
Message: TypeAlias = Mapping[str, Any]
# What `RunContext.why_no_tools` returns for a template that shows tools, so that a task can still read `raw_text`.
UNKNOWN_CALL_FORMAT = "has a chat template that does not show how calls are written"

# Some servers and chat templates refuse an empty message, so this stands for an empty reply in a history.
EMPTY_REPLY = "(no reply)"


@dataclass(frozen=True)
class Image:
    """An image that is decoded only when it is used. Images with the same key have the same pixels."""

    key: str
    load: Callable[[], "PIL.Image.Image"]


@dataclass(frozen=True)
class Prompt:
    """One request to the model. Text is sent as it is, and messages go through the model's chat template."""

    content: str | Sequence[Message]
    # These two replace `max_gen_toks` and `until` of the task file, for this prompt alone.
    max_tokens: int | None = None
    stop: Sequence[str] = ()
    # The opening words of the reply, which the model continues. They are not part of `Reply.text`.
    prefill: str = ""
    # Each tool has OpenAI's shape: `{"type": "function", "function": {...}}`.
    tools: Sequence[Mapping[str, Any]] = ()
    # The images are shown at the start of the first user turn.
    images: Sequence[Image] = ()
    # Either `{"json_schema": schema}` or `{"grammar": lark_text}`. A model that cannot follow it is refused.
    constraint: Mapping[str, Any] | None = None
    # If there are continuations, nothing is generated. The reply holds the likelihood of each, exactly as written.
    continuations: Sequence[str] = ()


@dataclass(frozen=True)
class ToolCall:
    """A call that a reply makes. `arguments` is JSON text, and may be malformed."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Likelihood:
    """The log-probability of a continuation, summed over its tokens."""

    logprob: float
    tokens: int


@dataclass(frozen=True)
class Reply:
    """What the model wrote for one prompt."""

    # The answer without thinking and framing. If the prompt had tools, these are the words around the calls.
    text: str = ""
    thinking: str = ""
    tool_calls: Sequence[ToolCall] = ()
    likelihoods: Sequence[Likelihood] = ()
    # A token limit ended the reply. If that happened during the thinking, `text` is empty.
    cut_off: bool = False
    # The prompt did not fit the context, so the model never saw it.
    too_long: bool = False
    # The server refused this one request for good, as a content filter does. This is its reason.
    refusal: str = ""
    # The model began a call that could not be read, or the server dropped one. Such a reply is no abstention.
    malformed_call: bool = False
    # All that followed the thinking, with the calls still in it as the model wrote them. A chat API gives none.
    raw_text: str = ""
    # What a provider wants to see again in later turns, such as `reasoning_content` or thought signatures. For a
    # local model, they hold its calls as it wrote them.
    provider_fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def missing(self) -> bool:
        """Whether the model was kept from answering. Such a reply must never be scored as an abstention."""
        unfinished = self.cut_off and not self.text.strip() and not self.tool_calls
        return self.too_long or bool(self.refusal) or unfinished


# A generator that yields a batch of `Out`, receives one `In` for each, and in the end returns a `T`.
Batches: TypeAlias = Generator[Sequence[Out], Sequence[In], T]
Conversation: TypeAlias = Batches[Prompt, Reply, T]


def ask(prompt: Prompt) -> Conversation[Reply]:
    """Sends one prompt and returns its reply. Write it as `reply = yield from ask(prompt)`."""
    (reply,) = yield [prompt]
    return reply
