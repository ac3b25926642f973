"""Read which option some words name, by its letter or by its text."""

import re
from collections.abc import Mapping

from idpr.answers import answer_key
from idpr.answers.phrases import SENTENCE_END
from idpr.tasks.stated import LONGEST_STATEMENT, undecorated

# "A" and "I" are words too, so a bare one counts only before what cannot follow that word.
_NO_WORD = r"(?![AI] (?!(?:because|since|as|is|or|and|with)\b)[a-z\d]|I['’])"
_LEADING = re.compile(
    r"(?i:(?:option|choice|letter) )?[\"'$]?(?:[(\[]([A-Za-z])[)\]]|([a-z])(?=\)|[.\"'$]*$)"
    rf"|{_NO_WORD}([A-Z])(?=$|[)\],:;!\"'$}}。]|\.(?!\w)| [-–—(]| [a-z]{{2}}| [A-Z]\w))"
)
_MENTION = re.compile(
    r"(?P<denied>\b(?:not|n't|than|except|unlike) (?:be )?)?"
    r"(?:\b(?i:option|choice) \(?(?P<named>[A-Z])\b|(?<!\w)\((?P<bracketed>[A-Z])\)"
    rf"|(?:\b(?i:is|be|it's|choose|pick|select|with|say|likely|probably|clearly"
    r"|therefore|thus|hence|so),? )"
    rf"{_NO_WORD}(?P<bare>[A-Z])(?=$|[),:;!]|\.(?!\w)| because| since))"
)
_ANOTHER = re.compile(r"[)\]]? ?(?:,|/|&|,? ?or|,? ?and) ?(?:option )?\(?[A-Z](?:[).,]|$| and| or)")
_APPROVED = re.compile(
    r"(?:^|[\s(])([A-Z])\)? is (?:the )?(?:correct|right|best|answer)\b(?! (?:in|about|that|if)\b)"
)
_DENIAL = re.compile(
    r"\b(?:not|no|never|neither|incorrect|wrong|cannot|unsure)\b|n['’]t\b|\?", re.I
)
_REJECTED = re.compile(r"\)? (?:is|seems|would be) (?:not|wrong|incorrect)\b")
_LABEL = re.compile(r"^[-* ]{0,4}\(?([A-Z])[).:]", re.MULTILINE)


def named_option(words: str, options: Mapping[str, str]) -> str | None:
    """Read words that were marked as the answer; no options stands for any letter."""
    leading = _LEADING.match(words)
    if leading:
        letter = (leading[1] or leading[2] or leading[3]).upper()
        rest = words[leading.end() :]
        if _offered(letter, options) and _same_text(rest.lstrip(").:- "), options.get(letter)):
            return letter
        whole = option_with_text(words, options) if rest.strip(" .)") else None
        if whole:  # as "E. coli" is
            return whole
        if _offered(letter, options):
            return None if _ANOTHER.match(rest) else letter
    sentence = SENTENCE_END.split(words, maxsplit=1)[0]
    return (
        option_with_text(words, options)
        or option_with_text(sentence, options)
        or _mentioned(sentence, options)
        or _quoted(sentence, options)
    )


def unmarked_option(text: str, options: Mapping[str, str]) -> str | None:
    """Read a reply that starts or ends with its option, or that approves of only one."""
    first = undecorated(text[:LONGEST_STATEMENT].partition("\n")[0])
    last = undecorated(text[-LONGEST_STATEMENT:].rpartition("\n")[2])
    approved: set[str] = set(_APPROVED.findall(text.replace("*", "")))
    if len(approved) == 1 and _offered(min(approved), options):
        return min(approved)
    goes_through_options = len(set(_LABEL.findall(text))) > 1
    for line in (last, first):
        leading = _LEADING.match(line)
        rest = line[leading.end() :] if leading else line
        if leading and not rest.strip(" .)"):
            return named_option(line, options)
        if goes_through_options:
            continue
        letter = option_with_text(line, options)
        if letter:
            return letter
        if leading and (not rest.startswith(" ") or rest[1] in "-–—(" or leading[1]):
            return None if _REJECTED.match(rest) else named_option(line, options)
    if goes_through_options and _LABEL.match(last):
        return None
    sentence = SENTENCE_END.split(last)[-1]
    if _DENIAL.search(sentence):
        return None
    return _mentioned(sentence, options) or _quoted(sentence, options)


def option_with_text(text: str, options: Mapping[str, str]) -> str | None:
    """Give the one option whose text this is."""
    for form in (str.strip, _plain, _valued):
        wanted = form(text)
        letters = [letter for letter, option in options.items() if form(option) == wanted]
        if wanted and letters:
            return letters[0] if len(letters) == 1 else None
    return None


def _offered(letter: str, options: Mapping[str, str]) -> bool:
    return not options or letter in options


def _mentioned(sentence: str, options: Mapping[str, str]) -> str | None:
    """Give the one letter that a sentence names without denying it."""
    letters = set()
    for found in _MENTION.finditer(sentence):
        if _ANOTHER.match(sentence, found.end()):
            return None
        if not found["denied"]:
            letters.add(found["named"] or found["bracketed"] or found["bare"])
    offered = [letter for letter in letters if _offered(letter, options)]
    return offered[0] if len(offered) == 1 else None


def _quoted(sentence: str, options: Mapping[str, str]) -> str | None:
    """Give the one option whose text a sentence ends with, if it holds no other."""
    plain = f" {_plain(sentence)}"
    texts = {letter: f" {_plain(option)}" for letter, option in options.items()}
    for letter, text in texts.items():
        lead = plain.removesuffix(text)
        if lead == plain or not lead.endswith((" is", " are", " be", ":", " it's")):
            continue
        if not _DENIAL.search(lead) and not any(f"{other} " in lead for other in texts.values()):
            return letter
    return None


def _same_text(text: str, option: str | None) -> bool:
    return option is not None and _plain(text) == _plain(option)


def _plain(text: str) -> str:
    return undecorated(text[:LONGEST_STATEMENT]).casefold().strip("\"'“”$. ")


def _valued(text: str) -> str:
    """Give a short quantity in its canonical form, so that 0.5 finds 1/2."""
    return answer_key(text) if len(text) <= 40 and any(map(str.isdigit, text)) else ""
