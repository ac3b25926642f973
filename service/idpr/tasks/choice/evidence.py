"""Evidence on a chosen option: how sure the model was, and how it stands among the rest."""

import math
import re

from idpr.records import Reply
from idpr.tasks.choice.options import Options
from idpr.tasks.words import FUNCTION_WORDS, NEGATIONS, content_words, words_in

ANSWER_TOKENS = 8  # the option is named within so many tokens of a reply's start or end
STEM_CHARS, OPTION_CHARS = 4000, 400  # that are looked at

_CATCH_ALLS = {
    "all": re.compile(r"all\b(?: of)?(?: the| these)?(?: above| options| are \w+)?\W*$"),
    "none": re.compile(r"(?:none|neither|cannot be|not enough|insufficient|maybe|unknown)\b"),
    "several": re.compile(r"both\b|\(?[a-e1-5i]{1,3}\)?(?:,| and| &) ?\(?[a-e1-5i]{1,3}\b"),
}
_QUANTITY = re.compile(r"\W{0,3}\d")
_FIGURE, _ABBREVIATION = re.compile(r"\d+"), re.compile(r"[A-Z][A-Z]+")
_ASKS = {
    "asks_for_best": frozenset(("most", "best", "commonest", "main", "primary", "first")),
    "negated_question": NEGATIONS,
}
_UNSEEN = frozenset(("figure", "image", "shown", "picture", "diagram", "graph", "photograph"))


def question_evidence(options: Options) -> dict[str, float]:
    """Describe a question: a long case, a calculation and rare terms each call for thought."""
    stem = options.stem[-STEM_CHARS:]
    texts = [each[:OPTION_CHARS] for each in options.texts.values()]
    lower, listed = stem.lower(), " ".join(texts)
    words, ask = words_in(lower), words_in(options.ask.lower().rpartition(". ")[2])
    figures = len(_FIGURE.findall(stem))
    return {
        "options": len(texts),
        "many_options": len(texts) > 5,
        "few_options": len(texts) < 4,
        "share_of_quantities": sum(bool(_QUANTITY.match(each)) for each in texts) / len(texts),
        "options_repeat": len(set(texts)) < len(texts),
        "options_are_sentences": texts[0].endswith("."),
        "options_continue_stem": texts[0][:1].islower(),
        "option_word_length": _mean_length(words_in(listed.lower())),
        "option_abbreviations": len(_ABBREVIATION.findall(listed)) / len(texts),
        "stem_length": len(stem),
        "stem_lines": stem.count("\n"),
        "stem_sentences": stem.count(". "),
        "stem_asks": stem.endswith("?"),
        "stem_breaks_off": stem.endswith((":", "-")) or "__" in stem,
        "stem_figures": figures,
        "stem_signs": sum(map(stem.count, "=%$/")),
        "share_of_figures": figures / (len(words) + 5),
        "share_of_abbreviations": len(_ABBREVIATION.findall(stem)) / (len(words) + 5),
        "share_of_function_words": sum(word in FUNCTION_WORDS for word in words) / (len(words) + 1),
        "stem_word_length": _mean_length(words),
        "refers_to_unseen": not _UNSEEN.isdisjoint(words),
        **{name: not cues.isdisjoint(ask) for name, cues in _ASKS.items()},
    }


def option_evidence(options: Options, letter: str) -> dict[str, float]:
    """Describe the chosen option beside the others."""
    others = {each: text[:OPTION_CHARS].lower() for each, text in options.texts.items()}
    position, chosen = list(others).index(letter), others.pop(letter)
    words = content_words(chosen)
    likeness = [_likeness(words, content_words(text)) for text in others.values()]
    evidence: dict[str, float] = {
        "chose_first": position == 0,
        "chose_second": position == 1,
        "chose_last": position == len(others),
        "chose_figure": bool(_FIGURE.search(chosen)),
        "likeness_to_others": sum(likeness) / len(likeness),
    }
    for kind, pattern in _CATCH_ALLS.items():
        evidence[f"chose_{kind}"] = bool(pattern.match(chosen))
        evidence[f"passed_over_{kind}"] = any(map(pattern.match, others.values()))
    return evidence


def margin_evidence(reply: Reply, leads: bool) -> dict[str, float]:
    """Give the least sure of the tokens around the option; `leads` says that it comes first."""
    around = slice(ANSWER_TOKENS) if leads else slice(-ANSWER_TOKENS, None)
    evidence = {}
    if reply.margins and all(map(math.isfinite, reply.margins[around])):
        evidence["option_margin"] = min(reply.margins[around])
    if reply.logprobs and all(-math.inf < each <= 1e-3 for each in reply.logprobs[around]):
        evidence["option_probability"] = math.exp(min(reply.logprobs[around]))
    return evidence


def _likeness(words: set[str], other: set[str]) -> float:
    return len(words & other) / max(len(words | other), 1)


def _mean_length(words: list[str]) -> float:
    return sum(map(len, words)) / (len(words) + 1)
