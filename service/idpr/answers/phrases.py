"""Find the answer in one line that states it."""

import re
from itertools import chain

from idpr.answers.dates import DATE, date_key
from idpr.answers.keys import is_words
from idpr.answers.mentions import is_circumstance, is_denied, names_something
from idpr.answers.notation import MAX_ANSWER_CHARS, SIGNS, tidy
from idpr.answers.number_words import SCALES, SPELLED
from idpr.answers.numerals import number_of, spell
from idpr.answers.units import IN_TWO_UNITS

SENTENCE_END = re.compile(
    r"(?<=[^.][.!?。])(?<!\b(?:Mr|Ms|Dr|St|Mt|Rs)\.)(?<!\bMrs\.)(?<!\bProf\.)"
    r"\s+(?=[^\s\d]|\d+ [a-z])|(?<=。)(?=\S)"
)
# A reply that opens so answers with that word, whatever numbers follow.
VERDICT = re.compile(r"[*_]{0,2}((?i:yes|no|true|false))[*_]{0,2}(?:[,!:;—]|\.(?! ?\d)| [-–—])")

_WHOLE = re.compile(r"[1-9][0-9]{0,17}")
_FRACTION = re.compile(r"/|\\frac|\\overline")
_COMMAND = re.compile(r"\\(?:text\w*|mbox|begin|end|operatorname)\{[^{}]*\}|\\[a-zA-Z]+")
_PROSE = re.compile(
    r"\b(?!(?:sqrt|sin|cos|tan|log|exp|mod|and|abc|xyz)\b)"
    r"(?:[^\W\d_]{3,}|[Ii][stnf]|[Hh]e|[Ww]e|[Ss]o|[Nn]o|of|to|at|be)\b|[\u2e80-\ud7ff]"
)
_MATHS = re.compile(r"\\\((.+?)\\\)|\\\[(.+?)\\\]|(?<!\\)\$\$?([^$]+?)(?<!\\)\$(?!\d)")
_BOLD = re.compile(r"\*\*([^*]+)\*\*")
_EMOJI = r"[\u2700-\u2794\ufe0f\U0001f300-\U0001faff]{1,8}"
_ORNAMENT = re.compile(rf"^(?:[-=]>|Rs\b\.?|[→⇒•]|{_EMOJI})|</?(?:b|strong)>|(?::\)|{_EMOJI})$")
_WRAPPED = re.compile(r"['‘“](.+)['’”]|[\[<{]([^,]+)[\]>}]")  # with a comma, it may be a pair
_ASIDE = re.compile(r" \([^()]*\)")
_SEVERAL = re.compile(r"[,;]\D|\b(?:and|or)\b")
_ALGEBRA = re.compile(r"[a-zA-Z]")
_DECIMAL_COMMA = re.compile(
    r"(?<![\d,$(])(\d{1,3}(?:[ .]\d{3}){1,4}|\d{1,9}),(\d{1,2})(?= ?[€%]| \$| euros?\b)"
)
_ROUNDING = re.compile(
    r"(\d/\d{1,9}|\}|\\pi|π|√\d{1,9})(\$|\\\))? ?(?:≈|\\approx"
    r"|, or (?:about|approximately|roughly)) ?-?\d{1,20}\.\d+(?:\.\.\.)?"
)
_NUMERAL = re.compile(
    r"(?<![a-zA-Z\d.^_])(?:(?<![)\w])-|[Nn]egative |(?<=is )minus )?(?:\\?\$ ?)?"
    rf"(?:{IN_TWO_UNITS}|{DATE}"
    r"|\d{1,2}:\d\d\b|(?:\d+ ?)?\\[dt]?frac\{\d+\}\{\d+\}|(?:\d+ )?\d+/\d+"
    r"|\d+,\d{1,2}(?![\d,])"
    r"|(?:\d{1,3}(?:(?:,|\{,\})\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:e-?\d+)?|\.\d+)"
    rf"(?: (?:{'|'.join(SCALES)})\b|\\?%| percent\b)?"
)
_SPELLED = re.compile(
    rf"\b(?<!each )(?<!the )(?<!no )(?<!this )(?<!which )(?:negative )?{SPELLED}(?! of\b|-)"
    rf"(?: (?:{'|'.join(SCALES)})\b)?",
    re.IGNORECASE,
)
_RESULT = re.compile(r"=|≈|\\approx|\b(?:so|thus|therefore|hence|equals)\b", re.IGNORECASE)
_NO_ANSWER = re.compile(
    r"\b(?:cannot|can't|unable|unknown|unsure|sorry|not|don't|insufficient|answer|n/a)\b"
    r"|\b(?:is|are|the|see \w+)$|^(?:the )?(?:result|solution|total|done)$"
    r"|^<.*>$|^\[[a-z ]+\]$|:$",
    re.IGNORECASE,
)


def plain_value(answer: str) -> str | None:
    """Write a decimal number in its usual way, and leave any other answer as it was given."""
    if _WHOLE.fullmatch(answer):  # as most are
        return answer
    text = tidy(answer)
    number = number_of(text)
    if number is None:
        stated = any(map(str.isalnum, text)) and len(answer) <= MAX_ANSWER_CHARS
        return answer.strip() if stated else None
    if _FRACTION.search(text):
        return text
    return f"{spell(number)}%" if text.endswith("%") else spell(number)


def bare_value(line: str) -> str | None:
    """Read a line that is a value or a calculation, with no sentence around it."""
    if len(line) > MAX_ANSWER_CHARS:
        return None
    line = _undecorated(line)
    if line.isdecimal():
        return plain_value(line)
    if date_key(line):
        return line
    line = without_rounding(_DECIMAL_COMMA.sub(_with_point, line))
    maths = _MATHS.fullmatch(line)
    if maths and not _MATHS.search(_inside(maths)):
        return _worked_out(_inside(maths))
    text = tidy(line)
    if number_of(text) is not None:
        return plain_value(line)
    short = _unadorned(line)
    if short != line and number_of(tidy(short)) is not None:
        return plain_value(short)
    return None if _PROSE.search(_COMMAND.sub(" ", text)) else _worked_out(line)


def sentence_value(line: str, strict: bool = False) -> str | None:
    """Read the quantity that a sentence asserts, passing over those that it only mentions.

    Unless `strict`, a number that is only mentioned will do where there is no other.
    """
    line = without_rounding(_DECIMAL_COMMA.sub(_with_point, ending(line).translate(SIGNS)))
    for bold in reversed(_BOLD.findall(line)):
        value = bare_value(bold)
        if value:
            return value
    maths = [span for span in _MATHS.finditer(line) if _is_maths(_inside(span))]
    mentions = [(span.start(), _inside(span)) for span in maths]
    for numeral in _NUMERAL.finditer(line):
        at = numeral.start()
        in_formula = any(span.start() <= at < span.end() for span in maths)
        if not in_formula and not names_something(line, at, strict):
            mentions.append((at, numeral[0]))
    mentions = [(at, text) for at, text in mentions if not is_denied(line, at)]
    if not mentions:
        return None
    last = max(mentions)[0]
    start = max((found.end() for found in _RESULT.finditer(line, 0, last)), default=0)
    mentions = sorted((mention for mention in mentions if mention[0] >= start), reverse=True)
    asserted = (text for at, text in mentions[:8] if not is_circumstance(line, at, start))
    spelled = _SPELLED.findall(line, start)
    last_resort = [] if strict else [mentions[0][1]]
    stated = next(chain(asserted, spelled[-1:], last_resort), None)
    return None if stated is None else _worked_out(stated)


def without_rounding(text: str) -> str:
    """Keep the exact value of "1/3 ≈ 0.33"."""
    return _ROUNDING.sub(r"\1\2", text)


def worded_value(line: str) -> str | None:
    """Read an answer without digits: a number in words, or a short phrase such as a name."""
    line = _undecorated(line[:MAX_ANSWER_CHARS])
    if _NO_ANSWER.search(line):
        return None
    spelled = _SPELLED.findall(line)
    if len(spelled) == 1:
        return plain_value(spelled[0])
    return line if is_words(tidy(line)) and line.count(" ") < 3 else None


def ending(text: str, chars: int = MAX_ANSWER_CHARS) -> str:
    """Keep the last whole words of a long text, since half a number is another number."""
    return text if len(text) <= chars else "".join(text[-chars:].split(maxsplit=1)[1:])


def _with_point(amount: re.Match[str]) -> str:
    """Write "1.250,50" as "1250.50"."""
    return f"{amount[1].replace(' ', '').replace('.', '')}.{amount[2]}"


def _undecorated(line: str) -> str:
    return line.strip(' \t\r*_`"').removesuffix(".").rstrip(' *_`",;。')


def _unadorned(line: str) -> str:
    """Drop what a chat model puts around a number: asides, arrows, emoji, quotes and brackets."""
    line = _ORNAMENT.sub("", _ASIDE.sub("", line)).strip(" *")
    wrapped = _WRAPPED.fullmatch(line)
    return (wrapped[1] or wrapped[2]) if wrapped else line


def _inside(span: re.Match[str]) -> str:
    return span[1] or span[2] or span[3]


def _is_maths(text: str) -> bool:
    """Tell a formula from a lone variable, and from the words between two prices."""
    text = _COMMAND.sub("0", text)
    return any(map(str.isdigit, text)) and not _PROSE.search(text)


def _worked_out(maths: str) -> str | None:
    """Take the result of a calculation, but keep an equation whole."""
    left, equals, right = maths.replace("≈", "=").replace("\\approx", "=").rpartition("=")
    if equals and not left.endswith(("<", ">", "!")):
        first = tidy(left.partition("=")[0])
        named = len(first) == 1 and not _SEVERAL.search(left)
        reversed_equation = number_of(first) is not None and _has_letters(tidy(right))
        if not _has_letters(first) and not reversed_equation:
            return plain_value(right)
        if named and number_of(tidy(right)) is not None:
            return plain_value(right)
    return plain_value(maths)


def _has_letters(maths: str) -> bool:
    return _ALGEBRA.search(_COMMAND.sub("", maths).replace(" x ", "")) is not None
