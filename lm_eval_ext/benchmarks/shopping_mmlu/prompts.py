"""What is sent to the model."""

from collections.abc import Sequence
from dataclasses import dataclass

from lm_eval_ext.api import Message
from lm_eval_ext.benchmarks.shopping_mmlu.items import CHOICE, Item
from lm_eval_ext.benchmarks.shopping_mmlu.wording import Wording

LETTERS = "ABCD"
SKILL_TOKENS = 100
TASK_TOKENS = {CHOICE: 4, "retrieval": 15, "ranking": 20, "named_entity_recognition": 20, "generation": 128}


@dataclass(frozen=True)
class Format:
    wording: Wording
    task_wise: bool
    letters: bool = False
    task_specific: bool = False
    phi: bool = False
    choice_tokens: int = 1

    def system(self, item: Item) -> str:
        if not self.task_specific:
            return self.wording.system
        subject = "".join(f" {'product type' if word == 'pt' else word}" for word in item.task.split("_"))
        if item.kind != CHOICE:
            return self.wording.task_system % subject
        return self.wording.rating_system if item.is_rating else self.wording.choice_system.format(subject)

    def uses_letters(self, item: Item) -> bool:
        # Upstream asks for a letter on the rating task too, and then expects a digit.
        return self.letters and bool(item.choices)

    def question(self, item: Item) -> str:
        if item.kind != CHOICE:
            return item.question
        text, wording = item.question, self.wording
        if self.uses_letters(item):
            options = map(wording.letter_option.format, LETTERS, item.choices)
            return text + "".join(options) + wording.letter_request + wording.cue
        if self.task_wise:
            text += "".join(map(wording.digit_option.format, range(4), item.choices)) + wording.cue
        return text + wording.phi_suffix * self.phi

    def gold(self, item: Item) -> str:
        """The reply that a perfect model gives."""
        if item.metric == "accuracy":
            return LETTERS[item.gold] if self.uses_letters(item) else str(item.gold)
        if item.metric == "ndcg":
            return ", ".join(str(place + 1) for place in sorted(range(len(item.gold)), key=lambda i: -item.gold[i]))
        if isinstance(item.gold, str):
            return item.gold
        return item.gold[0] if "transformer" in item.metric else ", ".join(map(str, item.gold))

    def max_tokens(self, item: Item) -> int:
        if self.task_wise:
            return TASK_TOKENS[item.kind]
        return self.choice_tokens if item.kind == CHOICE else SKILL_TOKENS

    def text(self, item: Item, examples: Sequence[Item] = ()) -> str:
        return self.system(item) + self._shown(examples) + self.question(item)

    def messages(self, item: Item, examples: Sequence[Item], as_turns: bool) -> list[Message]:
        turns: list[Message] = [{"role": "system", "content": self.system(item).strip()}]
        for example in examples if as_turns else ():
            turns.append({"role": "user", "content": self.question(example)})
            turns.append({"role": "assistant", "content": self.gold(example)})
        return [*turns, {"role": "user", "content": self._shown(() if as_turns else examples) + self.question(item)}]

    def _shown(self, examples: Sequence[Item]) -> str:
        solved = ((self.question(example), self.gold(example)) for example in examples)
        return "".join(f"{question}{'' if question[-1:].isspace() else ' '}{gold}\n\n" for question, gold in solved)
