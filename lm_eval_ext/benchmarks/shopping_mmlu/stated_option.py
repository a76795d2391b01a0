"""Finds the option that a chat model's reply states, as in "The answer is **2. cotton**"."""

import re
from collections.abc import Iterable, Mapping

_MARKUP = re.compile(r"[*`$#]|\\[()\[\]]|\\text(?:bf)?(?=\{)")
_BOXED = re.compile(r"\\boxed\s?\{")
_BOLD = re.compile(r"\*\*([^*\n]+)\*\*")
_QUOTED = re.compile(r"\"([^\"\n]{12,300})\"|(?<!\w)'([^\n]{12,300}?)'(?!\w)")
_SCALE = re.compile(r"\b1 ?(?:to|-|\u2013) ?5\b|(?: out of |/)5\b|\b[15] (?:being|is|means)\b(?= very| the)")
_SENTENCE_END = re.compile(r"(?<=[a-z]{2}[.!?]) |(?<=[a-z]{2}[.!?][\"']) |(?<!:)\n\n")
# These words announce the answer, which follows them at once.
_ANNOUNCEMENT = re.compile(
    r"(?<!incorrect )(?<!wrong )\b(?:answer|output|rating|(?:correct|right|best|final|most \w+) (?:option|choice))"
    r"(?: (?:here|to \w+ question))?(?: is| would be|[\"']? ?:)[\s:]{0,8}"
    r"|\bI(?: would| will|'d|'ll)? (?:choose|pick|select|go with) ",
    re.IGNORECASE,
)
_CONCLUSION = re.compile(r"(?:therefore|thus|hence|so|overall|in (?:conclusion|summary))\b", re.IGNORECASE)
_NEGATION = re.compile(r"\b(?:not|no|none|neither|cannot|wrong|incorrect|unlikely)\b|n't\b", re.IGNORECASE)
# A label stands alone. It is no part of a word, an amount such as 1.5 or 1,000, or a list such as "1 or 2".
_LABEL = r"(?P<label>[0-9A-Z])(?![\w%]|[.,:/-]\d)"
_LEADING_LABEL = re.compile(rf"[\s\"'{{]{{0,8}}(?P<named>(?i:option|choice|number) |[(\[]){{0,2}}{_LABEL}[)\]}}\"']?")
_HEDGE = re.compile(r"(?:, ?| or | and )(?i:option )?\(?[0-9A-D]\b(?![.,]\d| \w)")
_AFTER_LABEL = re.compile(r" ?(?:$|[^\w ]|(?:is|because|since|as|which|stars?)\b)")
_MENTION = re.compile(rf"(?:\b(?i:option|choice) \(?|(?<!\w)\((?=.\))){_LABEL}")
_LINE_LABEL = re.compile(rf"^[ -]{{0,4}}\(?{_LABEL}(?:[.):]| ?$)", re.MULTILINE)


def stated_option(reply: str, options: Mapping[str, str], question: str = "") -> str | None:
    """Returns the label of the one option that the reply states, or None if it states none or several.

    `options` maps each label to its text, which is empty for a rating. The gold answer plays no part.
    """
    options = {label: _plain(text).strip(" .").casefold() for label, text in options.items()}
    text = _plain(_BOXED.sub("\nAnswer: ", reply)).strip()
    if not any(options.values()):
        text = _SCALE.sub("", text)
    # A model may change its mind, so the last announcement counts.
    for announcement in reversed(list(_ANNOUNCEMENT.finditer(text))):
        if label := _leading(text, options, announcement.end()):
            return label
    # A product's name, quoted from the question, can hold an option's text.
    text = _QUOTED.sub(lambda quoted: "" if _is_echo(quoted[1] or quoted[2], question, options) else quoted[0], text)
    if not _opens_a_list(text) and (label := _leading(text, options)):
        return label
    sentences = _SENTENCE_END.split(text)
    conclusions = [sentence for sentence in sentences if _CONCLUSION.match(sentence.strip())]
    return (
        _only(_named(sentence, options) for sentence in conclusions[-1:])
        or _only(_leading(bold, options) for bold in _BOLD.findall(reply) if not bold.rstrip().endswith(":"))
        or _only(line["label"] for line in _LINE_LABEL.finditer(text) if _leading(text, options, line.start("label")))
        or (None if _opens_a_list(text) else _named(sentences[0], options))
        or _only(_named(sentence, options, by_text=False) for sentence in sentences[1:] if sentence[-1:] in ".!")
    )


def _plain(text: str) -> str:
    return re.sub(r"[ \t\r]+", " ", _MARKUP.sub("", text))


def _is_echo(quoted: str, question: str, options: Mapping[str, str]) -> bool:
    return quoted in question and quoted.strip(" .").casefold() not in options.values()


def _only(labels: Iterable[str | None]) -> str | None:
    distinct = set(filter(None, labels))
    return distinct.pop() if len(distinct) == 1 else None


def _opens_a_list(text: str) -> bool:
    """Whether the text starts with numbered steps, or goes through the options in turn."""
    lines = _LINE_LABEL.finditer(text)
    first, second = next(lines, None), next(lines, None)
    if not first or not second or first.start() or not text[first.end() :].partition("\n")[0].strip():
        return False
    return ord(second["label"]) == ord(first["label"]) + 1


def _leading(text: str, options: Mapping[str, str], position: int = 0) -> str | None:
    """Returns the option whose label or text stands at that position."""
    text = text[position : position + max(map(len, options.values())) + 40]
    start = text.lstrip(" \n\"'{").casefold()
    # "3 pounds" is an option's text and not the label 3, but a bare "3" is the label.
    worded = [label for label, option in options.items() if len(option) > 1 and _starts_with(start, option)]
    if worded:
        label = max(worded, key=lambda label: len(options[label]))
        rest = start[len(options[label]) :]
        return label if _AFTER_LABEL.match(rest) and not rest.startswith((" is", " as", ",")) else None
    found = _LEADING_LABEL.match(text)
    if not found or found["label"] not in options or _HEDGE.match(text, found.end()):
        return None
    label, rest = found["label"], text[found.end() :]
    delimited = found["named"] or found.end() > found.end("label") or _AFTER_LABEL.match(rest)
    if not delimited and not _starts_with(rest.lstrip().casefold(), options[label]):
        return None
    return None if re.match(r" is (?:not|wrong|incorrect)\b", rest) else label


def _starts_with(text: str, option: str) -> bool:
    return bool(option) and text.startswith(option) and not re.match(r"\w|[.,]\d", text[len(option) :][:2])


def _named(sentence: str, options: Mapping[str, str], by_text: bool = True) -> str | None:
    """Returns the one option that a sentence affirms, by its label or else by its text."""
    labels = {mention["label"] for mention in _MENTION.finditer(sentence)}
    rest, worded = sentence.casefold(), set()
    # Longer texts go first, so that "cotton" is not found again inside "cotton blend".
    for label, option in sorted(options.items(), key=lambda pair: -len(pair[1])):
        if option in rest:
            rest, count = re.subn(rf"(?<!\w)(?<!\d[.,]){re.escape(option or label)}(?!\w|[.,]\d)", " ", rest)
            worded |= {label} if count else set()
    is_rating = not any(options.values())
    named = labels or (worded if by_text or (is_rating and re.search(r"\b(?:rate|rating|stars?)\b", rest)) else set())
    return None if _NEGATION.search(rest) else _only(named & options.keys())
