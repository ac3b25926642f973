"""Find a pool's twins, problems so alike that they count as one, and put them in groups."""

import hashlib
import sqlite3
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from idpr.records import Problem
from idpr.storage.database import scratch_database
from idpr.tasks import Task

# A key that more problems share than both of these is the pool's template, and marks no twins.
TEMPLATE_SHARE, TEMPLATE_PROBLEMS = 0.05, 24


def with_groups(problems: Sequence[Problem], task: Task) -> list[Problem]:
    """Give each problem without a group that of its first twin, or else its own id."""
    return list(grouped(lambda: problems, task))


def grouped(problems: Callable[[], Iterable[Problem]], task: Task) -> Iterator[Problem]:
    """Do as `with_groups` in a few bytes a problem; `problems` gives them from the start."""
    if all(problem.group for problem in problems()):
        yield from problems()
        return
    with scratch_database() as db:
        families = _find_families(db, problems(), task)
        for row, problem in enumerate(problems()):
            if problem.group:
                yield problem
                continue
            query = "SELECT name FROM names WHERE row = ?"
            (group,) = db.execute(query, (families.head(row),)).fetchone()
            yield replace(problem, group=group)


def twin_families(problems: Sequence[Problem], task: Task) -> list[int]:
    """Number the problems so that twins, twins of twins and a stored group share a number."""
    with scratch_database() as db:
        families = _find_families(db, problems, task)
    return [families.head(row) for row in range(len(problems))]


def twin_keys(problems: Sequence[Problem], task: Task) -> list[list[int]]:
    """Hash the keys that the task gives each problem, less those of a template."""
    keys = [_own_keys(problem, task) for problem in problems]
    uses = Counter(key for own in keys for key in own)
    most = _most_twins(len(problems))
    return [sorted(key for key in own if uses[key] <= most) for own in keys]


def hashed_text(text: str) -> int:
    """Give a text a number below 2**56."""
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:7])


class _Families:
    """Disjoint sets of rows, each headed by its first row with a group, or else its first."""

    def __init__(self) -> None:
        self._parents = array("i")
        self._lacks_group = bytearray()

    def __len__(self) -> int:
        return len(self._parents)

    def add(self, has_group: bool) -> None:
        self._parents.append(len(self))
        self._lacks_group.append(not has_group)

    def head(self, row: int) -> int:
        parents = self._parents
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    def join(self, rows: Iterable[int]) -> None:
        heads = set(map(self.head, rows))
        first = min(heads, key=lambda row: (self._lacks_group[row], row))
        for head in heads:
            self._parents[head] = first


def _find_families(db: sqlite3.Connection, problems: Iterable[Problem], task: Task) -> _Families:
    """Join the rows that share a key or a group, and leave each one's name in the table `names`."""
    db.execute("CREATE TABLE names (row INTEGER PRIMARY KEY, name TEXT)")
    db.execute("CREATE TABLE keys (key INTEGER, row INTEGER)")
    families = _Families()
    for row, problem in enumerate(problems):
        families.add(has_group=bool(problem.group))
        db.execute("INSERT INTO names VALUES (?, ?)", (row, problem.group or problem.id))
        keys = [(key, row) for key in _own_keys(problem, task)]
        db.executemany("INSERT INTO keys VALUES (?, ?)", keys)
    shared = db.execute(
        "SELECT group_concat(row) FROM keys GROUP BY key HAVING count(*) BETWEEN 2 AND ? "
        "UNION ALL SELECT group_concat(row) FROM names GROUP BY name HAVING count(*) > 1",
        (_most_twins(len(families)),),
    )
    for (rows,) in shared:
        families.join(map(int, rows.split(",")))
    return families


def _own_keys(problem: Problem, task: Task) -> set[int]:
    return {hashed_text(key) for key in task.twin_keys(problem.conversation)}


def _most_twins(problems: int) -> float:
    return max(TEMPLATE_SHARE * problems, TEMPLATE_PROBLEMS)
