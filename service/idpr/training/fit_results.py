"""What a fit leaves beside the controller, so that reports and new objectives need no pool."""

from dataclasses import dataclass, field
from pathlib import Path

from idpr.policy.controller import Judge, Measure, Versions
from idpr.pools.headers import Header
from idpr.storage.controllers import load_stored_fit
from idpr.training.format_1 import upgrade_fit
from idpr.training.held_out import HeldOutResults, Point
from idpr.training.parts import PolicyParts
from idpr.training.seen import SeenKeys


@dataclass(frozen=True, slots=True, kw_only=True)
class FitResults:
    header: Header
    versions: Versions
    measure: Measure
    judge: Judge | None
    sources: tuple[str, ...]
    left_out: dict[str, int]
    training_rows: int
    parts: PolicyParts
    tuning: HeldOutResults
    calibration: HeldOutResults | None  # an uncertified fit trains on these rows instead
    test: HeldOutResults
    seed: int
    look: int = 1
    seen: SeenKeys  # of the problems that trained, tuned or calibrated, and of their twins
    pool_outcomes: int  # how many the pool had
    pool_digest: str  # of their ids, so that the same pool is known again when it has grown
    retested: bool = False  # the test results are of another pool than the summary's figures
    point: Point = field(default_factory=Point)


def load_fit_results(folder: Path) -> FitResults:
    return load_stored_fit(folder, FitResults, upgrade_fit)
