"""Numbers, however they are written."""

import re
from fractions import Fraction

from idpr.answers.notation import tidy
from idpr.answers.number_words import SCALES, SPELLED, WORDS

MAX_DIGITS = 300  # with the exponent's limit, keeps every number far from Python's own limits

_DECIMAL = r"(?:[1-9]\d{0,2}(?:(?:,\d{3})+|(?:[ ]\d{3})+)(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)"
_NUMBER = re.compile(
    rf"""(?P<sign>[-+]?)\ ?(?:
        (?P<plain>{_DECIMAL})
            (?:e(?P<e>[-+]?\d{{1,3}})|\ ?(?:\\times|[*x])\ ?10\^\{{(?P<power>-?\d{{1,3}})\}})?
      | (?:(?P<whole>\d+)\ (?=\d+\ ?/\ ?\d+%?$))?(?P<top>{_DECIMAL})\ ?/\ ?(?P<bottom>-?{_DECIMAL})
      | (?:(?P<whole_>\d+)\ ?(?=\\frac\{{\d+\}}\{{\d+\}}))?
            \\frac\ ?\{{\ ?(?P<top_>-?{_DECIMAL})\ ?\}}\ ?\{{\ ?(?P<bottom_>-?{_DECIMAL})\ ?\}}
      | (?P<lead>\d*)\.(?P<fixed>\d*)\\overline\{{(?P<cycle>\d+)\}}
      | (?P<spelled>{SPELLED})
    )(?:\ (?P<scale>{"|".join(SCALES)}))?\ ?%?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def as_number(answer: str) -> Fraction | None:
    """Return the exact value of an answer that is one number; 45% is 45."""
    return number_of(tidy(answer))


def number_of(text: str) -> Fraction | None:
    """As `as_number`, for text that is already tidy."""
    if len(text) > MAX_DIGITS:
        return None
    if text.isdecimal():
        return Fraction(int(text))
    found = _NUMBER.fullmatch(text)
    if not found:
        return None
    exponent = int(found["e"] or found["power"] or 0) + SCALES.get(str(found["scale"]).lower(), 0)
    size = _size(found)
    if size is None or abs(exponent) + len(text) > MAX_DIGITS:
        return None
    return (-size if found["sign"] == "-" else size) * Fraction(10) ** exponent


def spell(number: Fraction) -> str:
    """Write a number in decimal when that ends, else as a fraction."""
    places = number.denominator.bit_length()
    scaled, rest = divmod(abs(number.numerator) * 10**places, number.denominator)
    if rest or number.denominator == 1:
        return str(number)
    digits = str(scaled).zfill(places + 1)
    sign = "-" if number < 0 else ""
    return f"{sign}{digits[:-places]}.{digits[-places:].rstrip('0')}"


def _size(found: re.Match[str]) -> Fraction | None:
    if found["plain"]:
        return _decimal(found["plain"])
    if found["spelled"]:
        return Fraction(sum(WORDS[word] for word in re.split("[- ]", found["spelled"].lower())))
    cycle = found["cycle"]
    if cycle:
        tail = Fraction(int(cycle), (10 ** len(cycle) - 1) * 10 ** len(found["fixed"]))
        return Fraction(f"0{found['lead']}.{found['fixed']}0") + tail
    bottom = _decimal(found["bottom"] or found["bottom_"])
    if not bottom:
        return None
    whole = int(found["whole"] or found["whole_"] or 0)
    return whole + _decimal(found["top"] or found["top_"]) / bottom


def _decimal(digits: str) -> Fraction:
    return Fraction(digits.replace(",", "").replace(" ", ""))
