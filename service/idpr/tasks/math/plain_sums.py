"""Questions that are nothing but a sum, whose answers need no guess."""

import re
from fractions import Fraction

from idpr.answers import as_number
from idpr.tasks.math.arithmetic import LONGEST, OPERATION, SYMBOLS, evaluate, in_symbols

SPOKEN = {
    "plus": "+", "minus": "-", "times": "*", "multiplied by": "*", "divided by": "/", "over": "/",
    "% of": "/100*", "percent of": "/100*", "squared": "**2", "cubed": "**3",
}  # fmt: skip
SPOKEN_SIGN = re.compile("|".join(SPOKEN))
# Each must be the whole question: "half of 10 plus 2" has two readings.
SPOKEN_FORMS = tuple(
    (re.compile(pattern.replace("#", r"(-?[\d.]+|\([\d./]+\))")), expression)
    for pattern, expression in (
        (r"(?:add|sum of) # (?:and|to) #", r"\1+\2"),
        (r"subtract # from #", r"\2-\1"),
        (r"difference (?:between|of) # and #", r"\1-\2"),
        (r"(?:multiply|product of) # (?:and|by) #", r"\1*\2"),
        (r"divide # by #", r"\1/\2"),
        (r"half of #", r"\1/2"),
    )
)
POLITE = re.compile(
    r"\b(?:what['’]?s|what|is|are|does|do|how much|the|value of|result of|please|calculate|compute"
    r"|evaluate|solve|simplify|find|work out|can you|tell me|you get when you|equal to|equals?"
    r"|make|hi|hey)\b|:|[?!,](?! *[-+*/\d(])"
)
FRACTION = re.compile(r"(?<![\d./^])\d{1,20}/\d{1,20}(?![\d/^]|\.\d)")
# Where a fraction is one number: 1/2 ÷ 1/4 is not 1/2/1/4.
BINDS_FRACTIONS = re.compile(r"÷|\\div|divide|over|squared|cubed| / ")
# A factorial, a negative number's power in words, or a division by a percentage of something.
TWO_READINGS = re.compile(r"[\d)]!|-[\d.]+ (?:squared|cubed)|(?:/|÷|by|over).*(?:%|percent)")
NEARLY_WHOLE = Fraction(1, 200)


def sum_value(question: str) -> Fraction | None:
    """Give the result of a question that is nothing but a sum, however it is put."""
    text = question.lower()
    if len(text) > LONGEST or TWO_READINGS.search(text):
        return None
    if BINDS_FRACTIONS.search(text):
        text = FRACTION.sub(r"(\g<0>)", text)
    text = " ".join(POLITE.sub(" ", in_symbols(text)).split())
    text = SPOKEN_SIGN.sub(lambda word: SPOKEN[word[0]], text).rstrip(" .=")
    if not text.strip(SYMBOLS):
        return evaluate(text) if OPERATION.search(text) else None
    for pattern, expression in SPOKEN_FORMS:
        found = pattern.fullmatch(text)
        if found:
            value = evaluate(found.expand(expression))
            sign_is_open = text.startswith("difference") and value is not None and value < 0
            return None if sign_is_open else value
    return None


def is_result(answer: str, result: Fraction) -> bool | None:
    """Say whether an answer is a result to the digits that it shows; None if it is no number."""
    number = as_number(answer)
    if number is None:
        return None
    if "%" in answer and _shows(number, result * 100):
        return True
    return number == result if "/" in answer or "frac" in answer else _shows(number, result)


def _shows(number: Fraction, result: Fraction) -> bool:
    if number.denominator == 1:  # 3 is not 7/2, and 0 is not 0.0025
        return number == result or (number != 0 and abs(number - result) < NEARLY_WHOLE)
    places = next((n for n in range(1, 16) if 10**n % number.denominator == 0), 15)
    last_digit = max(Fraction(1, 10**places), abs(result) / 10**14)  # a float has no more digits
    rounded = abs(number - result) <= last_digit / 2
    cut_off = number * result > 0 and 0 <= abs(result) - abs(number) < last_digit
    return rounded or (cut_off and 10**15 % result.denominator != 0)  # 0.66 for 2/3
