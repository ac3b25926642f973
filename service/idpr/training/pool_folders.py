"""Fit on a pool's folder, as `idpr fit` and the library do."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from idpr.calibration import mean_is_below
from idpr.errors import StorageError
from idpr.policy.controller import Controller
from idpr.pools.store import read_pool
from idpr.profiles import Objective
from idpr.tasks import named_or_stored_task
from idpr.training.fit_results import FitResults
from idpr.training.fitting import SplitPool, fit_split_pool
from idpr.training.learning import FitOptions
from idpr.training.looks import FitHistory
from idpr.training.review_value import review_note


def fit_folder(
    folder: Path,
    task: str | None,
    objective: Objective | None,
    options: FitOptions,
    *,
    uncertified: bool = False,
    gives_up: bool = False,
) -> tuple[Controller, FitResults]:
    """Fit for the task named, or else the pool's, and note the look in the folder."""
    pool = read_pool(folder)
    history = FitHistory.of(folder, pool, options.seed)
    chosen = named_or_stored_task(task, pool.header.task)
    split = SplitPool.of(pool, chosen, options.seed)
    controller, results = fit_split_pool(
        split,
        objective,
        replace(options, look=history.current),
        uncertified=uncertified,
        gives_up=gives_up,
    )
    note = review_note(split, controller, results)
    if note:
        controller = replace(controller, notes=(*controller.notes, note))
    if _could_have_passed(controller, results):
        try:
            history.record()
        except StorageError as error:
            note = f"A later fit on more problems will not know of this one, as {error}"
            controller = replace(controller, notes=(*controller.notes, note))
    return controller, results


def _could_have_passed(controller: Controller, results: FitResults) -> bool:
    """A trial on a pool that is too small for even a flawless policy is no try at the test."""
    limit = controller.objective.get("max_loss")
    if limit is None or results.calibration is None:
        return False
    return mean_is_below(np.zeros(len(np.unique(results.calibration.unit))), limit)
