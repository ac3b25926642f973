"""`idpr fit`, `idpr report` and `idpr rollback`."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from idpr.errors import BadInput, explain

if TYPE_CHECKING:
    from idpr.profiles import Objective

OBJECTIVE, BILL = "Objective (one at most; the default is the profile's)", "Daily bill"
StoredTask = Annotated[
    str | None,
    typer.Option("--task", help="In place of the stored one; a task of your own must be named."),
]


def fit(
    pool: Annotated[
        Path,
        typer.Argument(help="A pool; or a controller, to move its operating point untrained."),
    ],
    out: Annotated[Path, typer.Option(help="The controller folder to write.")],
    max_loss: Annotated[
        float | None,
        typer.Option(
            help="Certify the cheapest policy within this of always-slow; 0.02 is 2 points.",
            rich_help_panel=OBJECTIVE,
        ),
    ] = None,
    max_slow_rate: Annotated[
        float | None,
        typer.Option(
            help="Do best with at most this share of slow calls.", rich_help_panel=OBJECTIVE
        ),
    ] = None,
    target_slow_rate: Annotated[
        float | None,
        typer.Option(help="Make this share of slow calls.", rich_help_panel=OBJECTIVE),
    ] = None,
    max_slow_tokens: Annotated[
        float | None,
        typer.Option(
            help="Do best with this many slow tokens a request.", rich_help_panel=OBJECTIVE
        ),
    ] = None,
    give_up: Annotated[
        bool,
        typer.Option(
            "--give-up", help="Under --max-loss, also take shortcuts that are more likely wrong."
        ),
    ] = False,
    task: StoredTask = None,
    uncertified: Annotated[
        bool,
        typer.Option("--uncertified", help="Trust the estimate, and train on more of the pool."),
    ] = False,
    text_encoder: Annotated[
        str | None,
        typer.Option(help="Read text with this pretrained transformer instead of hashed words."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides the splits.")] = 0,
) -> None:
    """Fit a controller on a pool, and choose its operating point."""
    from idpr.files import check_writable
    from idpr.pools.importing.fingerprints import NOT_SERVED, is_imported
    from idpr.pools.store import PROBLEMS
    from idpr.reports.controller import make_report
    from idpr.reports.controller_tables import print_report
    from idpr.storage.controllers import MANIFEST, PREVIOUS, load_controller, save_controller
    from idpr.training.fit_results import load_fit_results
    from idpr.training.operating import operate

    objective = _objective(
        max_loss=max_loss,
        max_slow_rate=max_slow_rate,
        target_slow_rate=target_slow_rate,
        max_slow_tokens=max_slow_tokens,
    )
    check_writable(out)
    if (pool / MANIFEST).exists() and not (pool / PROBLEMS).exists():
        if text_encoder or seed:
            raise BadInput(f"{pool} is a controller: --text-encoder and --seed need its pool.")
        results = load_fit_results(pool)
        controller, results = operate(results, objective, uncertified=uncertified, gives_up=give_up)
        outdated = load_controller(pool).outdated()
        if outdated and "max_loss" in controller.objective:
            raise BadInput(outdated)
    else:
        from rich.console import Console

        from idpr.models.encoders import load_encoder
        from idpr.training.learning import FitOptions
        from idpr.training.pool_folders import fit_folder

        with Console(stderr=True).status("Fitting"):
            encoder = load_encoder(text_encoder) if text_encoder else None
            options = FitOptions(encoder=encoder, seed=seed)
            controller, results = fit_folder(
                pool, task, objective, options, uncertified=uncertified, gives_up=give_up
            )
    save_controller(out, controller, results)
    print_report(make_report(controller, results), brief=True)
    typer.echo(f"\nWrote {out}. `idpr report {out}` says more.")
    if any(map(is_imported, controller.fingerprints)):
        typer.echo(NOT_SERVED)
    if (out / PREVIOUS).exists():
        typer.echo(f"`idpr rollback {out}` goes back to the controller that was there.")


def rollback(controller: Annotated[Path, typer.Argument(help="A controller folder.")]) -> None:
    """Go back to the controller that `idpr fit` last replaced; run it again to undo that."""
    from idpr.reports.terminal import print_sentences
    from idpr.storage.controllers import roll_back

    restored = roll_back(controller)
    print_sentences(f"{controller} is restored.", restored.outdated() or restored.summary)


def report(
    controller: Annotated[Path, typer.Argument(help="A controller folder.")],
    pool: Annotated[
        Path | None,
        typer.Argument(help="Test on this pool's unseen problems instead of the stored ones."),
    ] = None,
    task: StoredTask = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    html: Annotated[Path | None, typer.Option(help="Also write a page with plots here.")] = None,
    requests_per_day: Annotated[float | None, typer.Option(rich_help_panel=BILL)] = None,
    fast_output_price: Annotated[
        float, typer.Option(help="Of a million generated draft tokens.", rich_help_panel=BILL)
    ] = 0.0,
    fast_prompt_price: Annotated[
        float, typer.Option(help="Of a million draft prompt tokens.", rich_help_panel=BILL)
    ] = 0.0,
    slow_output_price: Annotated[
        float, typer.Option(help="Of a million generated slow tokens.", rich_help_panel=BILL)
    ] = 0.0,
    slow_prompt_price: Annotated[
        float, typer.Option(help="Of a million slow prompt tokens.", rich_help_panel=BILL)
    ] = 0.0,
) -> None:
    """Compare a controller with its rivals on problems that it has not seen."""
    from idpr.files import atomic_file
    from idpr.pools.store import read_pool
    from idpr.reports.controller import DailyTraffic, make_report
    from idpr.reports.controller_tables import print_report
    from idpr.storage.controllers import load_controller
    from idpr.training.fit_results import load_fit_results

    prices = (fast_prompt_price, fast_output_price, slow_prompt_price, slow_output_price)
    if not all(math.isfinite(each) and each >= 0 for each in (requests_per_day or 0, *prices)):
        raise BadInput("Prices and --requests-per-day must be numbers from 0 up.")
    if any(prices) and requests_per_day is None:
        typer.echo("The prices are not used: a bill needs --requests-per-day.", err=True)
    traffic = None if requests_per_day is None else DailyTraffic(requests_per_day, *prices)
    fitted, results = load_controller(controller), load_fit_results(controller)
    if pool is not None:
        from idpr.tasks import named_or_stored_task
        from idpr.training.fitting import retest

        named = named_or_stored_task(task, results.parts.task)
        results = retest(results, read_pool(pool), named)
    made = make_report(fitted, results, traffic)
    if html is not None:
        from idpr.reports.page import render_page

        with atomic_file(html) as file:
            file.write(render_page(made).encode())
    if as_json:
        typer.echo(json.dumps(made.as_json(), indent=1))
    else:
        print_report(made)


def _objective(**asked: float | None) -> "Objective | None":
    from pydantic import ValidationError

    from idpr.profiles import Objective

    flags = [f"--{name.replace('_', '-')}" for name, value in asked.items() if value is not None]
    if len(flags) > 1:
        raise BadInput(f"Choose one objective, not {' and '.join(flags)}.")
    try:
        return Objective.model_validate(asked) if flags else None
    except ValidationError as error:
        raise BadInput(f"{flags[0]}: {explain(error.errors()).partition(': ')[2]}.") from None
