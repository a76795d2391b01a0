"""Conversations: generators that yield prompts and receive replies, so that any number can share a batch."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

if TYPE_CHECKING:
    import PIL.Image

T = TypeVar("T")
Out = TypeVar("Out")
In = TypeVar("In")

# As chat templates take it: `role` and `content`; an assistant's `tool_calls`
# (`{"id", "type": "function", "function": {"name", "arguments": dict}}`); a tool's `name` and `tool_call_id`.
Message: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Image:
    """An image that is decoded on use. Equal keys mean equal pixels."""

    key: str
    load: Callable[[], "PIL.Image.Image"]


@dataclass(frozen=True)
class Prompt:
    """One request. Text is sent as it is; messages go through the model's chat template."""

    content: str | Sequence[Message]
    max_tokens: int = 0
    stop: Sequence[str] = ()
    # The opening words of the reply, which the model continues. They are not part of `Reply.text`.
    prefill: str = ""
    # OpenAI's shape: `{"type": "function", "function": {...}}`.
    tools: Sequence[Mapping[str, Any]] = ()
    # Shown at the start of the first user turn.
    pictures: Sequence[Image] = ()
    # `{"json_schema": schema}` or `{"grammar": lark_text}`. A model that cannot constrain is refused.
    constraint: Mapping[str, Any] | None = None
    # Where given, nothing is generated: the reply holds the likelihood of each, exactly as written.
    continuations: Sequence[str] = ()


@dataclass(frozen=True)
class ToolCall:
    """A call that an API returned apart from its text. `arguments` is JSON text, and may be broken."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Likelihood:
    logprob: float
    tokens: int


@dataclass(frozen=True)
class Reply:
    # Without thinking. Special tokens such as `[TOOL_CALLS]` stay in it when the prompt had tools.
    text: str = ""
    thinking: str = ""
    tool_calls: Sequence[ToolCall] = ()
    likelihoods: Sequence[Likelihood] = ()
    # A token limit ended it. With unfinished thinking, `text` is empty as well.
    cut_off: bool = False
    # The prompt did not fit the context, so the model never saw it.
    too_long: bool = False

    @property
    def missing(self) -> bool:
        """The model gave no answer through no choice of its own. This must never score as an abstention."""
        return self.too_long or (self.cut_off and not self.text.strip() and not self.tool_calls)


Waves: TypeAlias = Generator[Sequence[Out], Sequence[In], T]
Conversation: TypeAlias = Waves[Prompt, Reply, T]


def ask(prompt: Prompt) -> Conversation[Reply]:
    """One exchange: `reply = yield from ask(prompt)`."""
    (reply,) = yield [prompt]
    return reply


def together(conversations: Iterable[Waves[Out, In, T]], window: int | None = None) -> Waves[Out, In, list[T]]:
    """Advance conversations side by side, at most `window` at once, and return their results in order."""
    waiting = enumerate(conversations)
    live: dict[int, tuple[Waves[Out, In, T], Sequence[Out]]] = {}
    results: dict[int, T] = {}

    def advance(index: int, conversation: Waves[Out, In, T], replies: Sequence[In] | None) -> None:
        try:
            live[index] = conversation, next(conversation) if replies is None else conversation.send(replies)
        except StopIteration as end:
            live.pop(index, None)
            results[index] = end.value

    while True:
        while (window is None or len(live) < window) and (entry := next(waiting, None)):
            advance(*entry, None)
        if not live:
            return [results[index] for index in range(len(results))]
        replies = iter((yield [prompt for _, prompts in live.values() for prompt in prompts]))
        for index, (conversation, prompts) in list(live.items()):
            advance(index, conversation, list(islice(replies, len(prompts))))


def drive(conversation: Waves[Out, In, T], respond: Callable[[Sequence[Out]], Sequence[In]]) -> T:
    """Run a conversation to its end, one call of `respond` per wave."""
    replies: Any = None
    while True:
        try:
            prompts = conversation.send(replies)
        except StopIteration as end:
            return end.value
        replies = respond(prompts)
