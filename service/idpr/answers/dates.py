"""Dates, which are neither sums nor quantities with a unit."""

import re

_MONTH_NAMES = (
    "January February March April May June July August September October November December"
)
_MONTHS = _MONTH_NAMES.split()
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in _MONTHS)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
DATE = (
    r"\d{4}-\d\d-\d\d\b|\d{4}/\d\d/\d\d\b|\d{1,2}/\d{1,2}/\d{4}\b|\d\d-\d\d-\d{4}\b"
    r"|\d{1,2}\.\d{1,2}\.\d{4}\b|0\d/\d\d/\d\d\b|\d\d/0\d/\d\d\b"
    rf"|(?:{_DAY} (?:of )?(?:{_MONTH})|(?:{_MONTH}) {_DAY})\b(?:,? \d{{4}}\b|(?! [a-z\d]|[.,]\d))"
)
_DATE = re.compile(DATE, re.IGNORECASE | re.ASCII)
_NAMED_MONTH = re.compile(_MONTH, re.IGNORECASE | re.ASCII)


def date_key(text: str) -> str | None:
    """Write a date in one way; day and month keep their order where figures leave it open."""
    if not _DATE.fullmatch(text):
        return None
    figures = [int(each) for each in re.findall(r"\d+", text)]
    named = _NAMED_MONTH.search(text)
    if named:
        month = [each[:3].lower() for each in _MONTHS].index(named[0][:3].lower()) + 1
        figures = [*figures[1:], month, figures[0]]
    return "date " + "-".join(map(str, figures))
