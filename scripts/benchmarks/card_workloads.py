"""Work of the size and shape of the benchmarks, made of random tokens so that it needs no download.

The numbers of items are the official ones. The lengths are estimates, drawn from log-normal distributions.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

VOCABULARY = 128_256
END = 0


@dataclass(frozen=True)
class Turn:
    """The tokens that a turn adds to the prompt, the length of the model's reply, and the request's limit on it."""

    tokens: np.ndarray
    reply_length: int
    max_new_tokens: int


Dialogue = list[Turn]


class _Random:
    def __init__(self) -> None:
        self.generator = np.random.default_rng(0)

    def length(self, mean: float) -> int:
        return max(int(self.generator.lognormal(np.log(mean) - 0.18, 0.6)), 2)

    def tokens(self, count: int) -> np.ndarray:
        return self.generator.integers(END + 1, VOCABULARY, count, np.int32)


def shopping(share: float) -> list[Dialogue]:
    """A system prompt, an instruction for each of 57 tasks, and a question. 34 tasks want a single token."""
    random = _Random()
    system = random.tokens(24)
    heads = [np.concatenate([system, random.tokens(16)]) for _ in range(57)]
    dialogues = []
    for at in range(round(20_799 * share)):
        is_choice = random.generator.random() < 14_683 / 20_799
        prompt = np.concatenate([heads[at % 34 if is_choice else 34 + at % 23], random.tokens(random.length(164))])
        dialogues.append([Turn(prompt, 1, 1) if is_choice else Turn(prompt, min(random.length(50), 100), 100)])
    return dialogues


def bfcl_single_turn(share: float) -> list[Dialogue]:
    """A system prompt, and then each item's own functions and question."""
    random = _Random()
    system = random.tokens(250)
    prompts = (np.concatenate([system, random.tokens(random.length(450))]) for _ in range(round(3_641 * share)))
    return [[Turn(prompt, random.length(50), 4096)] for prompt in prompts]


def bfcl_multi_turn(share: float) -> list[Dialogue]:
    """One of 24 lists of tools, and about ten steps. A quarter lack one tool, and a quarter have long tool results."""
    random = _Random()
    system = random.tokens(250)
    tool_lists = [np.concatenate([system, random.tokens(4000 + 80 * at)]) for at in range(24)]
    dialogues = []
    for at in range(round(800 * share)):
        tools = tool_lists[random.generator.integers(24)]
        if at % 4 == 0:
            missing = random.generator.integers(len(tools) // 2, len(tools) - 150)
            tools = np.delete(tools, slice(missing, missing + 150))
        lengths = [random.length(200 if at % 4 == 1 else 50) for _ in range(random.generator.integers(5, 16))]
        added = [np.concatenate([tools, random.tokens(60)]), *map(random.tokens, lengths[1:])]
        dialogues.append([Turn(tokens, random.length(45), 4096) for tokens in added])
    return dialogues


def short(share: float) -> list[Dialogue]:
    """Requests that share nothing, with 128 tokens in and 128 out, as in Intel's published figures."""
    random = _Random()
    return [[Turn(random.tokens(128), 128, 128)] for _ in range(round(1_500 * share))]


WORKLOADS: dict[str, Callable[[float], list[Dialogue]]] = {
    "Shopping": shopping,
    "BFCL single-turn": bfcl_single_turn,
    "BFCL multi-turn": bfcl_multi_turn,
    "128 in, 128 out": short,
}
