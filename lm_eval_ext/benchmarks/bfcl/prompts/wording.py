"""The sentences of the prompts. They are upstream's if the source holds its files, and otherwise the pack's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from lm_eval_ext.benchmarks.bfcl.data.corpus import V1_FUNCTIONS_FILE, V1_SYSTEM_FILE, Corpus
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.wording import Literals


class Phrase(NamedTuple):
    """One piece of a prompt, in both wordings."""

    # The start of the SHA-256 of upstream's literal. An f-string lists its parts, with `{}` for each field.
    official: str
    own: str


_NOTHING_ELSE = "{param_types} Write nothing else."
_MEMORY = "{scenario_setting}\n\nYou have a memory that lasts from one conversation to the next. Keep it up to date. "
V4: dict[str, dict[str, Phrase]] = {
    "constants/default_prompts.py": {
        "layout.plaintext": Phrase(
            "f37df4fd29cd", "{persona} {task}\n\n{tool_call_format} {multiturn_behavior}\n\n{available_tools}"
        ),
        "layout.markdown": Phrase(
            "391e6787323e",
            "{persona}\n\n# Job\n{task}\n\n# Replies\n{tool_call_format} {multiturn_behavior}\n\n"
            "# Functions\n{available_tools}",
        ),
        "example.python": Phrase("c55130397c15", '[first(a=1, b="text"), second(c=2.5)]'),
        "example.json": Phrase("9e20c4edf492", '[{"function": "first", "parameters": {"a": 1, "b": "text"}}]'),
        "example.verbose_xml": Phrase(
            "780eb9818f71",
            '<functions><function name="first"><params><param name="a" value="1" type="integer"/></params>'
            "</function></functions>",
        ),
        "example.concise_xml": Phrase(
            "e52345e171da",
            '<functions><function name="first"><param name="a" type="integer">1</param></function></functions>',
        ),
        "xml_types": Phrase("eb173cff2349", "Types are string, integer, float, boolean, array, dict and tuple."),
        "classic.persona": Phrase("1ba8f721fd11", "You turn requests into function calls."),
        "classic.task": Phrase(
            "63441ce3b372",
            "Call the functions below that serve the request. Where none does, or a required value is not given, "
            "say so instead.",
        ),
        "classic.untagged": Phrase("4a16f58488e2", "Write calls like this: {output_format} " + _NOTHING_ELSE),
        "classic.tagged": Phrase(
            "651257b6ec9b", "Write calls like this: <TOOLCALL>{output_format}</TOOLCALL> " + _NOTHING_ELSE
        ),
        "classic.turns": Phrase(
            "d1b8e8a7d3a6", "Go on calling until the request is met. A reply with no call ends it."
        ),
        "classic.functions": Phrase("1dcd80bd5d6e", "The functions, as {format}:\n{functions}\n"),
        "experimental.persona": Phrase("caa0f8eb7f9e", "You operate software for a user."),
        "experimental.task": Phrase(
            "1ebcd9d822c1", "Pick the functions that the user needs. Tell the user if none fits or a value is lacking."
        ),
        "experimental.untagged": Phrase("f40fcb98b0de", "A reply looks like {output_format} " + _NOTHING_ELSE),
        "experimental.tagged": Phrase(
            "f7a7bf284072", "A reply looks like <TOOLCALL>{output_format}</TOOLCALL> " + _NOTHING_ELSE
        ),
        "experimental.turns": Phrase("0ce1173d9ee8", "Stop calling once the work is done."),
        "experimental.functions": Phrase("8bb188291d39", "You may use these ({format}):\n{functions}\n"),
        "more_functions": Phrase("bbec2973e4d3", "More functions are available now. Please try again."),
        "final_answer": Phrase(
            "953a5ce4c6f9", "End with a short answer in words, without a call. If you cannot tell, say so.\n"
        ),
        "memory.two_parts": Phrase(
            "a623a0c85dfc",
            _MEMORY + "Its archive is large and must be searched. Its small core holds:\n{memory_content}\n",
        ),
        "memory.one_text": Phrase("1b0cce5a0920", _MEMORY + "It holds:\n{memory_content}\n"),
        "scenario.student": Phrase("73ab22860577", "You help a student with their studies."),
        "scenario.customer": Phrase("8c7b328f837f", "You look after a customer of an online shop."),
        "scenario.finance": Phrase("24c9a58534c0", "You assist a manager who works in finance."),
        "scenario.healthcare": Phrase("6dd7c98f8c2b", "You help a patient keep track of their care."),
        "scenario.notetaker": Phrase("1195ba3a7924", "You keep a person's notes and reminders."),
    },
    "utils.py": {
        "python.note": Phrase("bf370b8d60ed", " (Python)"),
        "java.note": Phrase("0fb6f520f117", " (Java)"),
        "javascript.note": Phrase("d33263287aa6", " (JavaScript)"),
        "java.any": Phrase("5ecbffc9c27e", " Give any Java value, as source text."),
        "javascript.any": Phrase("1fc6b81d4f96", " Give any JavaScript value, as source text."),
        "java.typed": Phrase("7bddaa6f29ed {} 885b81bb5163", " Give a Java {}, as source text."),
        "javascript.typed": Phrase("6ccba752c7fa {} 885b81bb5163", " Give a JavaScript {}, as source text."),
        "elements": Phrase("02ff7a77db2b {} 0b5b3c494285", " Each element is a {}."),
        "entries": Phrase("bd3e89b54cc5 {}", " Its entries: {}"),
    },
    "model_handler/utils.py": {
        "float": Phrase("36fe81dcd3ae", " (a float)"),
        "choices": Phrase("0b3c404ca84d", " One of: "),
    },
    "eval_checker/multi_turn_eval/multi_turn_utils.py": {"call_failed": Phrase("70839d37033e", "The call failed: ")},
}
V1: dict[str, dict[str, Phrase]] = {
    V1_SYSTEM_FILE: {"v1.task": Phrase("35823b410711", "Answer the request with one call of the function below.")},
    V1_FUNCTIONS_FILE: {
        "v1.function": Phrase(
            "998fe3a0a4c5", '{function}\nReply with JSON alone: [{{"name": "the_name", "arguments": {{"a": 1}}}}]'
        )
    },
}


@dataclass
class BfclWording:
    """Gives each phrase by its key. Upstream's files are read only once a prompt is built, so scoring reads none."""

    corpus: Corpus

    def __post_init__(self) -> None:
        self.table = V1 if self.corpus.v1 else V4
        self.official = self.corpus.code_file(next(iter(self.table))) is not None
        self.digest = digest([p.official if self.official else p.own for f in self.table.values() for p in f.values()])

    def __getitem__(self, key: str) -> str:
        return self.texts[key]

    @cached_property
    def texts(self) -> Mapping[str, str]:
        # The phrases of the other BFCL version, v1 or v4, keep the pack's wording.
        texts = {key: phrase.own for phrases in (V4 | V1).values() for key, phrase in phrases.items()}
        for name, phrases in self.table.items() if self.official else ():
            path = self.corpus.code_file(name)
            literals = Literals(path) if path else Literals()
            try:
                for key, phrase in phrases.items():
                    texts[key] = "".join(part if part == "{}" else literals[part] for part in phrase.official.split())
            except KeyError:
                raise InputError(
                    f"{path or name} lacks the official wording of '{key}'. Use the pinned release "
                    "(lm-eval-ext fetch bfcl), or name only the data folder, which gets the pack's own wording."
                ) from None
        return texts
