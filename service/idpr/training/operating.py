"""From a fit's results and an objective to a controller; this needs no pool and no training."""

from dataclasses import replace

import numpy as np
from pydantic import ValidationError

from idpr.calibration import mean_is_below
from idpr.errors import BadInput
from idpr.policy.controller import Certificate, Controller, CurvePoint
from idpr.profiles import Objective
from idpr.training.fit_results import FitResults
from idpr.training.frontier import PointGrid
from idpr.training.held_out import FULL, HeldOutResults, Point, join
from idpr.training.objectives import PointSelector, SelectedPoint
from idpr.training.usage import GENERATED, prices_of

CURVE_POINTS = 30


def operate(
    results: FitResults,
    objective: Objective | None = None,
    *,
    uncertified: bool = False,
    gives_up: bool = False,
) -> tuple[Controller, FitResults]:
    """Choose the operating point, by default for the objective of the pool's profile."""
    objective = objective or _default_objective(results)
    tuning, calibration = results.tuning, results.calibration
    if uncertified and calibration:
        tuning, calibration = join([tuning, replace(calibration, rivals={})]), None
    if objective.max_loss is not None and calibration is None and not uncertified:
        raise BadInput(
            "This controller was fitted with --uncertified, so it kept no problems to certify on. "
            "Fit it again from its pool, or pass --uncertified."
        )
    prices = prices_of(results.header)
    selector = PointSelector(tuning, calibration, prices, results.sources, results.look)
    selection = selector.select(objective, gives_up)
    results = replace(results, point=selection.point)
    certificate = selection.certificate and replace(selection.certificate, judge=results.judge)

    operating = _curve_point(results.test, selection.point, operating=True)
    curve = {_curve_point(results.test, point) for point in curve_points(results)}
    curve = curve - {replace(operating, operating=False)} | {operating}
    held_out = filter(None, (results.tuning, results.calibration, results.test))
    full_traces = np.concatenate([each.always_slow[:, GENERATED] for each in held_out])
    controller = Controller(
        summary=_summary(results, objective, selection, operating),
        objective=objective.model_dump(exclude_none=True),
        certificate=certificate,
        measure=results.measure,
        notes=selection.notes + _constant_passes(calibration, objective),
        always_slow_tokens=float(full_traces.mean(dtype=float)),
        slow_rate=operating.slow_rate,
        fingerprints=results.header.fingerprints,
        versions=results.versions,
        policy=results.parts.policy(selection.point, for_budget=objective.max_loss is None),
        curve=tuple(sorted(curve, key=lambda each: (each.slow_tokens, each.accuracy))),
    )
    return controller, results


def curve_points(results: FitResults, count: int = CURVE_POINTS) -> list[Point]:
    """Pick points along the path that was ordered on the tuning folds."""
    grid = PointGrid.of(results.tuning, prices_of(results.header), results.point)
    return [Point(), *grid.points_along_path(count)]


def _default_objective(results: FitResults) -> Objective:
    try:
        return Objective.model_validate(results.header.objective)
    except ValidationError:
        raise BadInput(
            "The pool names no usable objective; give one, such as --max-loss."
        ) from None


def _constant_passes(calibration: HeldOutResults | None, objective: Objective) -> tuple[str, ...]:
    if calibration is None or objective.max_loss is None:
        return ()
    if not mean_is_below(calibration.unit_losses(calibration.constant_right), objective.max_loss):
        return ()
    return (
        "A constant answer would have passed too: always giving the pool's most common one loses "
        "no more than the limit, so a certificate says little about the rare answers.",
    )


def _curve_point(results: HeldOutResults, point: Point, *, operating: bool = False) -> CurvePoint:
    played = results.play(point)
    rate, tokens, right = (
        round(float(each.mean()), 6) for each in (played.slow, played.slow_tokens, played.right)
    )
    return CurvePoint(rate, tokens, right, operating)


def _summary(
    results: FitResults, objective: Objective, selection: SelectedPoint, at: CurvePoint
) -> str:
    always = results.test.slow.right[:, FULL].mean()
    aim = _aim(results, objective, selection)
    if objective.max_loss is not None and selection.point.gives_up:
        aim += ", giving up on hopeless questions"
    return (
        f"{aim}; on {len(np.unique(results.test.problem)):,} test problems its {results.measure} "
        f"is {at.accuracy:.1%} (always-slow: {always:.1%}) at a slow rate of {at.slow_rate:.1%}."
    )


def _aim(results: FitResults, objective: Objective, selection: SelectedPoint) -> str:
    measure = results.measure
    if selection.certificate:
        judged = f", as {results.judge.model} judges it," if results.judge else ""
        return _promise(selection.certificate, measure + judged)
    if objective.max_loss is not None:
        limit = f"{100 * objective.max_loss:g} points of {measure}"
        if selection.point.is_always_slow:
            return f"Always-slow, uncertified: no shortcut was shown to lose at most {limit}"
        return f"Uncertified: only estimated to lose at most {limit} against always-slow"
    if objective.max_slow_rate is not None:
        return f"Uncertified: the best {measure} at a slow rate up to {objective.max_slow_rate:.1%}"
    if objective.target_slow_rate is not None:
        return f"Uncertified: a fixed slow rate of {objective.target_slow_rate:.1%}"
    budget = f"{objective.max_slow_tokens:,g} slow tokens a request"
    return f"Uncertified: the best {measure} for up to {budget}"


def _promise(certificate: Certificate, measure: str) -> str:
    has_twins = certificate.units is not None and certificate.units < certificate.problems
    twins = f" in {certificate.units:,} groups of twins" if has_twins else ""
    return (
        f"Certified on {certificate.problems:,} problems{twins} to lose at most "
        f"{100 * certificate.max_loss:g} points of {measure} against always-slow, with "
        f"{certificate.confidence:.0%} confidence"
    )
