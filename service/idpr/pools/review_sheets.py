"""Reviews as a table that a person fills in with a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from idpr.conversation import Conversation
from idpr.errors import BadInput
from idpr.files import atomic_file
from idpr.pools.pool_reviews import PoolReview
from idpr.pools.reviews import RightSide, shown, shown_calls
from idpr.storage.rows import Row, column_key
from idpr.storage.tables import file_rows

NAME, RIGHT = "review", "right (A / B / both / neither)"
COLUMNS = (NAME, RIGHT, "request", "reply A", "reply B")
RIGHT_KEYS = (column_key(RIGHT), "right")
ANSWERS = ("a", "b", "both", "neither")
CELL_CHARS = 16_000  # a spreadsheet's cell holds 32,767 UTF-16 units, two for some characters

_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f\ud800-\udfff]")
# A spreadsheet that expects another separator begins a cell after each of these.
_FORMULA_AHEAD = re.compile(r'(?<=[;\t\n])(?="*[=+\-@\uff1d\uff0b\uff0d\uff20])')


@dataclass(frozen=True, slots=True)
class FilledSheet:
    verdicts: dict[str, RightSide]  # by the review's name
    strays: list[str]  # the places of verdicts on reviews that the pool does not have


def write_sheet(path: Path, reviews: Iterable[PoolReview]) -> None:
    with (
        atomic_file(path, private=True) as file,
        io.StringIO(newline="") as text,
    ):
        writer = csv.writer(text, quoting=csv.QUOTE_ALL)
        writer.writerow(COLUMNS)
        for review in reviews:
            fast, slow = shown(review.found.fast), shown(review.found.slow)
            first, second = (fast, slow) if review.fast_first else (slow, fast)
            request = _cell("Request", _request(review.problem.conversation))
            writer.writerow((review.name, "", request, _cell("A", first), _cell("B", second)))
        file.write(text.getvalue().encode("utf-8-sig"))


def read_sheet(path: Path, reviews: Mapping[str, PoolReview]) -> FilledSheet:
    """Read the rows that are filled in, in any order; one that is unclear refuses the file."""
    sheet = FilledSheet({}, [])
    places: dict[str, str] = {}
    for row in file_rows(path, str(path), (NAME, *RIGHT_KEYS)):
        answer = _answer(row)
        if answer is None:
            continue
        name = (row.text(NAME) or "").lower()
        if name not in reviews:
            sheet.strays.append(row.place)
            continue
        first, second = ("fast", "slow") if reviews[name].fast_first else ("slow", "fast")
        right: RightSide = {"a": first, "b": second}.get(answer, answer)  # type: ignore[assignment]
        if sheet.verdicts.setdefault(name, right) != right:
            raise row.fault(f"this review has another verdict at {places[name]}. Keep one.")
        places[name] = row.place
    return sheet


def _answer(row: Row) -> str | None:
    column = row.column(None, RIGHT_KEYS)
    if column is None or NAME not in row.cells:
        raise BadInput(
            f"{row.place}: the columns {NAME!r} and {RIGHT!r} are needed. "
            "Keep the header that `idpr review --out` wrote."
        )
    text = row.text(column)
    if text is None:
        return None
    answer = column_key(text).removeprefix("reply_")
    if answer not in ANSWERS or "?" in text:
        raise row.fault(f"{text[:30]!r} is no verdict. Write A, B, both or neither, or nothing.")
    return answer


def _request(conversation: Conversation) -> str:
    parts = [
        "\n".join([f"[{message.role}] {message.text}", *shown_calls(message.tool_calls)])
        for message in conversation.messages
    ]
    for name, value in (("tools", conversation.tools), ("format", conversation.response_format)):
        if value:
            parts.append(f"[{name}] {json.dumps(value, ensure_ascii=False)}")
    return "\n".join(parts)


def _cell(label: str, text: str) -> str:
    """Begin with a label, so that no spreadsheet takes the text for a formula or a date."""
    text = _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))
    if len(text) > CELL_CHARS:
        half, left_out = CELL_CHARS // 2, len(text) - CELL_CHARS
        text = f"{text[:half]}\n[{left_out:,} characters are left out]\n{text[-half:]}"
    return f"{label}: {_FORMULA_AHEAD.sub(' ', text)}"
