"""A pool on disk: `problems.jsonl`, and `outcomes.jsonl.gz`, whose first line is a header."""

import gzip
import io
import logging
import shutil
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TypeVar

import msgspec

from idpr.errors import BadInput, Mismatch
from idpr.files import atomic_file
from idpr.pools.headers import FORMAT, Header
from idpr.pools.recordings import RECORDINGS
from idpr.pools.snapshots import snapshot
from idpr.pools.tuned import tuned_problems
from idpr.profiles import IDENTITY, NUMERICS, differences, same_stages
from idpr.records import Outcome, Problem
from idpr.storage.formats import Versioned, check_format

log = logging.getLogger(__name__)

T = TypeVar("T")

PROBLEMS = "problems.jsonl"
OUTCOMES = "outcomes.jsonl.gz"
PROGRESS = "collect.sqlite"  # only while `idpr collect` is unfinished


@dataclass(frozen=True, slots=True)
class Pool:
    """Problems by id, and their outcomes; repeated samples of a problem share its id."""

    header: Header
    problems: dict[str, Problem]
    outcomes: list[Outcome]
    tuned: frozenset[int] = frozenset()  # keys of the problems that its draft models may know


def read_pool(folder: Path) -> Pool:
    """Read a whole pool, refusing one that mixes recordings of different stages."""
    pool = _read_recorded(folder)
    return replace(pool, tuned=tuned_problems(folder, pool.header).known_to(pool.header))


def _read_recorded(folder: Path) -> Pool:
    if (folder / RECORDINGS).exists() and not (folder / OUTCOMES).exists():
        with snapshot(folder) as (latest, asked, recorded):
            return Pool(latest, {problem.id: problem for problem in asked}, list(recorded))
    header, outcomes = None, []
    for current, outcome in read_outcomes(folder):
        header = header or current
        if current is not header and not same_stages(header.fingerprints, current.fingerprints):
            found = differences(header.fingerprints, current.fingerprints, IDENTITY + NUMERICS)
            raise Mismatch(
                f"{folder} mixes two recordings: {'; '.join(found)}. "
                "Run `idpr collect` on it to record what has changed."
            )
        outcomes.append(outcome)
    if header is None:
        raise BadInput(f"{folder} holds no outcomes yet.")
    problems = {problem.id: problem for problem in read_pool_problems(folder)}
    missing = sum(outcome.id not in problems for outcome in outcomes)
    if missing:
        raise BadInput(f"{folder / PROBLEMS} lacks the problems of {missing} outcomes.")
    return Pool(header, problems, outcomes)


def read_pool_problems(folder: Path) -> Iterator[Problem]:
    for place, line in _lines(folder / PROBLEMS):
        yield _decode(line, Problem, place)


def read_outcomes(folder: Path) -> Iterator[tuple[Header, Outcome]]:
    """Yield each outcome with the header before it; joined files hold several."""
    header = None
    for place, line in _lines(folder / OUTCOMES):
        if header is None or line.startswith(b'{"format"'):
            check_format(folder, "pool", _decode(line, Versioned, place).format, FORMAT)
            header = _decode(line, Header, place)
        else:
            yield header, _decode(line, Outcome, place)


def write_pool(
    folder: Path,
    header: Header,
    problems: Iterable[Problem | msgspec.Raw],
    outcomes: Iterable[Outcome | msgspec.Raw],
) -> None:
    """Replace each file at once, problems first, so that every outcome always has its problem."""
    with atomic_file(folder / PROBLEMS, private=True) as file:
        file.writelines(map(_line, problems))
    with (
        atomic_file(folder / OUTCOMES, private=True) as file,
        io.BufferedWriter(gzip.GzipFile("", "wb", 4, file, mtime=0), 1 << 18) as packed,
    ):
        packed.write(_line(replace(header, format=FORMAT)))
        packed.writelines(map(_line, outcomes))


def keep_outcomes(folder: Path) -> None:
    """Copy the outcomes aside, as hours of recording must survive a run with the wrong profile."""
    names = (folder / f"replaced-{number}.jsonl.gz" for number in count(1))
    copy = next(name for name in names if not name.exists())
    with (folder / OUTCOMES).open("rb") as old, atomic_file(copy, private=True) as file:
        shutil.copyfileobj(old, file)
    log.warning("The earlier outcomes are kept in %s.", copy)


def _line(record: object) -> bytes:
    return msgspec.json.encode(record) + b"\n"


def _lines(path: Path) -> Iterator[tuple[str, bytes]]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    yield f"{path}, line {number}", line
    except (FileNotFoundError, NotADirectoryError):
        raise BadInput(
            f"{path.parent} is not a whole pool: it has no {path.name}. `idpr collect` makes one."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"{path} cannot be read: {error}.") from None


def _decode(line: bytes, kind: type[T], place: str) -> T:
    try:
        return msgspec.json.decode(line, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"{place}: {error}.") from None
