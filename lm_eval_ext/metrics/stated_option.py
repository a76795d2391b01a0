"""Finds the option that a chat model's reply states, as in "The answer is **2. cotton**"."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

_MARKUP = re.compile(r"[*`$#]|\\[()\[\]]|\\text(?:bf)?(?=\{)")
_BOXED = re.compile(r"\\boxed\s?\{")
_BOLD = re.compile(r"\*\*([^*\n]+)\*\*")
_QUOTED = re.compile(r"\"([^\"\n]{12,300})\"|(?<!\w)'([^\n]{12,300}?)'(?!\w)")
_SCALE = re.compile(r"\b1 ?(?:to|-|\u2013) ?5\b|(?: out of |/)5\b|\b[15] (?:being|is|means)\b(?= very| the)")
_SENTENCE_END = re.compile(r"(?<=[a-z]{2}[.!?]) |(?<=[a-z]{2}[.!?][\"']) |(?<!:)\n\n")
# A model that does not stop goes on to set itself another question.
_NEXT_QUESTION = re.compile(r"\n[*# ]{0,6}Question\b")
# These words announce the answer, which follows them at once.
_ANNOUNCEMENT = re.compile(
    r"\b(?:answer|output|rating|(?:correct|right|best|final|most \w+) (?:option|choice))"
    r"(?: (?:here|to \w+ question)| \([^()\n]{0,12}\))?(?: is| (?:would|should|must) be|[\"']? ?:| -|>)[\s:]{0,8}"
    r"|\bI(?: would| will|'d|'ll)? (?:choose|pick|select|go with) "
    r"|\b(?:actually|wait)(?:,| no){0,3} it(?:'s| is) |答案[是为]?[:：]? ?",
    re.IGNORECASE,
)
# After these words, an announcement is not the model's own answer.
_DISOWNED = re.compile(
    r"(?:\b(?:incorrect|wrong|other|another|alternative|tempting|highest|lowest|least(?: \w+)?)(?: possible)?"
    r"|(?:not|n't|might|may|could|some) (?:think|say|believe|assume|argue)(?: that)?(?: the)?(?: correct)?) $",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"\b(?:if|unless|otherwise|were)\b[^.!?\n]*$|\ban? $", re.IGNORECASE)
_CONCLUSION = re.compile(r"(?:therefore|thus|hence|so|overall|in (?:conclusion|summary))\b", re.IGNORECASE)
_NEGATION = re.compile(
    r"\b(?:not|no|none|neither|cannot|wrong|incorrect|unlikely|unlike|whether|too|rather than|instead of|differs? from"
    r"|ruled? out|eliminated?|excluded?)\b|n't\b|\?$",
    re.IGNORECASE,
)
# A label stands alone. It is no part of a word, an amount such as 1.5 or 1,000, a sum or another scale.
_LABEL = r"(?P<label>[0-9A-Z])(?![\w%]|[.,:/-]\d|['&]\w|-(?!star)\w| [+=] \d| out of \d\d)"
_LEADING_LABEL = re.compile(rf"[\s\"'{{]{{0,8}}(?P<named>(?i:option|choice|number) |[(\[]){{0,2}}{_LABEL}[)\]}}\"']?")
# Once an option has been named, these words add a second one, and those reject it.
_HEDGE = re.compile(
    r"(?:, ?|,? (?:or|and|to) (?:maybe |possibly )?| [-\u2013] )(?:option )?\(?[0-9a-d]\b(?![.,]\d| (?!or )\w| ?/)"
)
_OR = re.compile(r",? or (?:option )?\(?[0-9a-d][.)] ")
_REJECTION = re.compile(
    r",? (?:is not|isn't|is too|is bad|can be (?:ruled out|eliminated|excluded))\b|\?"
    r"|\W{1,4}(?:(?:this|that) )?(?:is )?(?:wrong|incorrect)\b(?! (?:answer|option|choice))"
)
_FIRST_STEP = re.compile(r"1\. (?:analy[sz]e|identify|understand|determine|look at|calculate) the\b", re.IGNORECASE)
_AFTER_LABEL = re.compile(r" ?(?:$|[^\w ]|(?:is|because|since|as|which|stars?)\b)")
# A number that another word follows counts something, as in "2 weeks". So does "no" in "no idea".
_NO_NOUN = r"(?! (?!(?:stars?|rating|because|since|as|for|based|given|due|would|is|seems|or|and|to)\b)[a-z])"
_MENTION = re.compile(rf"(?:\b(?i:option|choice) \(?|(?<!\w)\((?=.\))){_LABEL}")
_LINE_LABEL = re.compile(rf"^[ -]{{0,4}}\(?{_LABEL}(?:[.):]| ?$)", re.MULTILINE)
# An announcement is judged by this many characters on either side of it.
_NEARBY = 400


def stated_option(reply: str, options: Mapping[str, str], question: str = "") -> str | None:
    """Returns the label of the one option that the reply states, or None if it states none or several.

    `options` maps each label to its text, which is empty for a rating. The gold answer plays no part.
    """
    options = {label: _plain(text).strip(" .").casefold() for label, text in options.items()}
    own = _NEXT_QUESTION.split(reply, maxsplit=1)[0]
    return _stated(own, options, question) or (None if own == reply else _stated(reply, options, question))


def _stated(reply: str, options: Mapping[str, str], question: str) -> str | None:
    text = _plain(_BOXED.sub("\nAnswer: ", reply)).strip()
    if len(text) == 1 and text.upper() in options:
        return text.upper()
    if not any(options.values()):
        text = _SCALE.sub("", text)
    if label := _announced(text, options):
        return label
    # A product's name, quoted from the question, can hold an option's text.
    text = _QUOTED.sub(lambda quoted: "" if _is_echo(quoted[1] or quoted[2], question, options) else quoted[0], text)
    if not _opens_a_list(text) and (label := _leading(text, options)):
        return label
    first, *later = sentences = _SENTENCE_END.split(text)
    conclusions = [sentence for sentence in sentences if _CONCLUSION.match(sentence.strip())]
    lines = (line["label"] for line in _LINE_LABEL.finditer(text) if _leading(text, options, line.start("label")))
    return (
        _only(_named(sentence, options) for sentence in conclusions[-1:])
        or _only(_in_bold(reply, options))
        or (None if _opens_a_list(text) else _only(lines) or _named_first(first, later, options))
        or _only(_named(sentence, options, by_text=False) for sentence in later if sentence[-1:] in ".!")
    )


def _announced(text: str, options: Mapping[str, str]) -> str | None:
    """A model may change its mind, so the last announcement counts. A conditional one yields to any other."""
    conditional = None
    for found in reversed(list(_ANNOUNCEMENT.finditer(text))):
        label, before = _leading(text, options, found.end()), text[max(found.start() - _NEARBY, 0) : found.start()]
        if not label or _DISOWNED.search(before) or _opens_a_list(text[found.end() : found.end() + _NEARBY]):
            continue
        if not _CONDITION.search(before):
            return label
        conditional = conditional or label
    opening = None if _opens_a_list(text) else _leading(text, options)
    return conditional and (opening or conditional)


def _in_bold(reply: str, options: Mapping[str, str]) -> Iterator[str | None]:
    for found in _BOLD.finditer(reply):
        before = _plain(reply[max(found.start() - 20, 0) : found.start()])
        denied = re.search(r"(?:\bnot|n't|\bthan|\bunlike|\binstead of) (?:an? |the )?$", before, re.IGNORECASE)
        if not (denied or found[1].rstrip().endswith(":") or _REJECTION.match(_plain(reply[found.end() :][:40]))):
            yield _leading(_plain(found[1]), options)


def _named_first(first: str, later: Sequence[str], options: Mapping[str, str]) -> str | None:
    """Returns the option in the first sentence, unless a later one ends by saying that it is another."""
    if not (label := _named(first, options)) or (later and _REJECTION.match(f" {later[0].casefold()}")):
        return None
    others = {text for other, text in options.items() if text and other != label}
    endings = tuple(f" {verb} {a}{text}" for text in others for verb in ("is", "makes") for a in ("", "a ", "an "))
    affirmed = (sentence.casefold().rstrip(".! ") for sentence in later if not _NEGATION.search(sentence))
    return None if any(sentence.endswith(endings) for sentence in affirmed) else label


def _plain(text: str) -> str:
    return re.sub(r"[ \t\r]+", " ", _MARKUP.sub("", text)).replace("\u2019", "'")


def _is_echo(quoted: str, question: str, options: Mapping[str, str]) -> bool:
    return quoted in question and quoted.strip(" .").casefold() not in options.values()


def _only(labels: Iterable[str | None]) -> str | None:
    distinct = set(filter(None, labels))
    return distinct.pop() if len(distinct) == 1 else None


def _opens_a_list(text: str) -> bool:
    """Whether the text starts with numbered steps, or goes through the options in turn."""
    if _FIRST_STEP.match(text):
        return True
    lines = _LINE_LABEL.finditer(text)
    first, second = next(lines, None), next(lines, None)
    if not first or not second or first.start() or not text[first.end() :].partition("\n")[0].strip():
        return False
    return ord(second["label"]) == ord(first["label"]) + 1


def _leading(text: str, options: Mapping[str, str], position: int = 0) -> str | None:
    """Returns the option whose label or text stands at that position."""
    text = text[position : position + max(map(len, options.values())) + 60]
    start = text.lstrip(" \n\"'{").casefold()
    # "3 pounds" is an option's text and not the label 3, but a bare "3" is the label.
    worded = [label for label, option in options.items() if len(option) > 1 and _starts_with(start, option)]
    if worded:
        label = max(worded, key=lambda label: len(options[label]))
        rest = start[len(options[label]) :]
        goes_on = rest.startswith((" is", " as", ",")) and options[label] not in ("yes", "no")
        return label if _AFTER_LABEL.match(rest) and not goes_on and not _REJECTION.match(rest) else None
    found = _LEADING_LABEL.match(text)
    if not found or found["label"] not in options:
        return None
    label, rest = found["label"], text[found.end() :]
    delimited = found["named"] or found.end() > found.end("label") or _AFTER_LABEL.match(rest)
    if not delimited and not _starts_with(rest.lstrip().casefold(), options[label]):
        return None
    rest = rest.casefold()
    # The option's own text may stand between its label and what is said about it.
    repeated = re.match(rf"\W{{0,4}}{re.escape(options[label])}\)?", rest) if options[label] else None
    rest = rest[repeated.end() :] if repeated else rest
    return None if _HEDGE.match(rest) or _OR.match(rest) or _REJECTION.match(rest) else label


def _starts_with(text: str, option: str) -> bool:
    return bool(option) and text.startswith(option) and not re.match(r"\w|[.,]\d", text[len(option) :][:2])


def _named(sentence: str, options: Mapping[str, str], by_text: bool = True) -> str | None:
    """Returns the one option that a sentence affirms, by its label or else by its text."""
    labels = {mention["label"] for mention in _MENTION.finditer(sentence)}
    rest, worded = sentence.casefold(), set()
    # Longer texts go first, so that "cotton" is not found again inside "cotton blend".
    for label, option in sorted(options.items(), key=lambda pair: -len(pair[1])):
        # A text that is itself a letter label, such as the blood group B, cannot be told from that label.
        if option in rest and not (option.isalpha() and option.upper() in options):
            alone = _NO_NOUN if option in ("", "no") else ""
            rest, count = re.subn(rf"(?<!\w)(?<!\d[.,/]){re.escape(option or label)}(?!\w|[.,/]\d){alone}", " ", rest)
            worded |= {label} if count else set()
    is_rating = not any(options.values())
    named = labels or (worded if by_text or (is_rating and re.search(r"\b(?:rate|rating|stars?)\b", rest)) else set())
    return None if _NEGATION.search(rest) else _only(named & options.keys())
