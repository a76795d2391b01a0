"""Builds the prompts that are sent to the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lm_eval_ext.api import Message
from lm_eval_ext.benchmarks.shopping_mmlu.items import CHOICE, ShoppingItem
from lm_eval_ext.benchmarks.shopping_mmlu.wording import ShoppingWording

LETTERS = "ABCD"


@dataclass(frozen=True)
class PromptFormat:
    """Renders items as text or as messages, under one run's wording and options."""

    wording: ShoppingWording
    task_wise: bool
    letters: bool = False
    task_specific: bool = False
    phi: bool = False
    # The `doc_to_text` of a task file. It replaces both the opening instruction and the question.
    own_prompt: Callable[[ShoppingItem], str] | None = None

    def system(self, item: ShoppingItem) -> str:
        """Returns the instruction that opens the prompt."""
        if not self.task_specific:
            return self.wording.system
        subject = "".join(f" {'product type' if word == 'pt' else word}" for word in item.task.split("_"))
        if item.kind != CHOICE:
            return self.wording.task_system % subject
        return self.wording.rating_system if item.is_rating else self.wording.choice_system.format(subject)

    def uses_letters(self, item: ShoppingItem) -> bool:
        # Upstream asks for a letter on the rating task too, and then expects a digit.
        return self.letters and bool(item.choices)

    def question(self, item: ShoppingItem) -> str:
        """Returns the question with its options and the cue for the answer."""
        if self.own_prompt:
            return self.own_prompt(item)
        if item.kind != CHOICE:
            return item.question
        text, wording = item.question, self.wording
        if self.uses_letters(item):
            options = map(wording.letter_option.format, LETTERS, item.choices)
            return text + "".join(options) + wording.letter_request + wording.cue
        if self.task_wise:
            text += "".join(map(wording.digit_option.format, range(4), item.choices)) + wording.cue
        return text + wording.phi_suffix * self.phi

    def gold(self, item: ShoppingItem) -> str:
        """Returns the reply that a perfect model gives."""
        if item.metric == "accuracy":
            return LETTERS[item.gold] if self.uses_letters(item) else str(item.gold)
        if item.metric == "ndcg":
            return ", ".join(str(place + 1) for place in sorted(range(len(item.gold)), key=lambda i: -item.gold[i]))
        if isinstance(item.gold, str):
            return item.gold
        return item.gold[0] if "transformer" in item.metric else ", ".join(map(str, item.gold))

    def text(self, item: ShoppingItem, examples: Sequence[ShoppingItem] = ()) -> str:
        """Returns the whole prompt as plain text."""
        return ("" if self.own_prompt else self.system(item)) + self._solved_examples(examples) + self.question(item)

    def messages(self, item: ShoppingItem, examples: Sequence[ShoppingItem], as_turns: bool) -> list[Message]:
        """Returns the whole prompt as messages. With `as_turns`, each example is an exchange of its own."""
        turns: list[Message] = [] if self.own_prompt else [{"role": "system", "content": self.system(item).strip()}]
        for example in examples if as_turns else ():
            turns.append({"role": "user", "content": self.question(example)})
            turns.append({"role": "assistant", "content": self.gold(example)})
        last = self._solved_examples(() if as_turns else examples) + self.question(item)
        return [*turns, {"role": "user", "content": last}]

    def _solved_examples(self, examples: Sequence[ShoppingItem]) -> str:
        solved = ((self.question(example), self.gold(example)) for example in examples)
        return "".join(f"{question}{'' if question[-1:].isspace() else ' '}{gold}\n\n" for question, gold in solved)
