"""The header of a pool, which SQLite stores keep once for all their rows."""

import sqlite3
from dataclasses import dataclass, field

import msgspec

from idpr.profiles import Fingerprint
from idpr.records import Price

FORMAT = 2
TABLE = "CREATE TABLE IF NOT EXISTS headers (id INTEGER PRIMARY KEY, header BLOB UNIQUE NOT NULL)"


@dataclass(frozen=True, slots=True, kw_only=True)
class Header:
    """What holds for all the outcomes that follow."""

    format: int = FORMAT
    fingerprints: tuple[Fingerprint, ...]  # in the order of the stages
    objective: dict[str, float]  # the profile's default for `fit`
    estimated_tokens: tuple[str, ...] = ()  # stages whose token counts no engine gave
    task: str = "math"  # a user's own is never imported on a pool's word
    judge: str | None = None  # the model that graded the drafts, if one did
    prices: dict[str, Price] = field(default_factory=dict)  # by stage; empty if none are set
    parameters: dict[str, int] = field(default_factory=dict)  # by stage, of embedded models
    workload: str | None = None  # of a gateway's recordings

    @property
    def shares_cache(self) -> bool:
        """Whether the first draft leaves its prompt in the slow stage's prefix cache."""
        return self.fingerprints[0].model == self.fingerprints[-1].model

    @property
    def stages(self) -> list[str]:
        """Their names, the slow one last."""
        return [each.stage for each in self.fingerprints]


def header_id(db: sqlite3.Connection, header: Header) -> int:
    text = (msgspec.json.encode(header),)
    db.execute("INSERT OR IGNORE INTO headers (header) VALUES (?)", text)
    return int(db.execute("SELECT id FROM headers WHERE header = ?", text).fetchone()[0])
