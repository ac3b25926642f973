"""`idpr exits fit`, `report` and `export`."""

import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from idpr.errors import BadInput, WorkerError
from idpr.exits.loading import FITTED_MANIFEST, is_export

if TYPE_CHECKING:
    from idpr.exits.deciding import GatedClassifier
    from idpr.exits.report import ModelBaselines

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

app = typer.Typer(help="Classify text with only the blocks that it needs.", no_args_is_help=True)

LabelledFile = Annotated[
    str, typer.Argument(help="Texts and labels: a file, or a data set on the Hugging Face hub.")
]
TrainingFile = Annotated[
    str | None, typer.Option(help="The file that was fitted on, if it has moved.")
]
Column = Annotated[
    str | None,
    typer.Option(help="Needed only if its name is not a usual one.", rich_help_panel="Columns"),
]


@app.command()
def fit(
    labelled_file: LabelledFile,
    out: Annotated[Path, typer.Option(help="The classifier folder to write.")],
    model: Annotated[str, typer.Option(help="The backbone: a hub name or a folder.")] = MODEL,
    readout: Annotated[
        Literal["pooled", "last"], typer.Option(help="Read all positions, or the last one.")
    ] = "pooled",
    checkpoints: Annotated[
        str, typer.Option(help="Blocks after which a text may leave, such as 1,2,4.")
    ] = "",
    precision: Annotated[
        Literal["auto", "int8", "float32"], typer.Option(help="Serving will use the same.")
    ] = "auto",
    max_harm: Annotated[
        float, typer.Option(help="The share of texts that an exit may turn from right to wrong.")
    ] = 0.01,
    max_label_harm: Annotated[
        float | None,
        typer.Option(help="The same for each label's texts; by default 2.5 times --max-harm."),
    ] = None,
    reject_rate: Annotated[
        float, typer.Option(help="The share of texts like the file's to reject; 0 rejects none.")
    ] = 0.01,
    seed: Annotated[int, typer.Option(min=0, help="Decides the splits.")] = 0,
    text_column: Column = None,
    label_column: Column = None,
    context_column: Column = None,
) -> None:
    """Train heads on a frozen backbone, and keep the cheapest gate that passes the guard."""
    from idpr.storage.labelled import LabelColumns, read_labelled

    try:
        depths = tuple(int(blocks) for blocks in checkpoints.split(",") if checkpoints)
    except ValueError:
        raise BadInput("--checkpoints takes numbers of blocks, such as 1,2,4.") from None
    columns = LabelColumns(text_column, label_column, context_column)
    examples = read_labelled(labelled_file, columns)

    from idpr.cli.progress import stage_bars
    from idpr.exits import fitting, stored
    from idpr.exits.backbone import Backbone
    from idpr.exits.dataset import ClassifierSettings, LabelledSet
    from idpr.files import check_writable
    from idpr.reports.classifier import print_fit

    settings = ClassifierSettings(
        readout=readout,
        checkpoints=depths,
        max_harm=max_harm,
        max_label_harm=max_label_harm,
        reject_rate=reject_rate,
        seed=seed,
    )
    dataset = LabelledSet.of(examples, settings)
    check_writable(out)
    if is_export(out):
        raise BadInput(f"{out} holds an export: give --out a folder of the classifier's own.")
    backbone = Backbone(model, None if precision == "auto" else precision)
    with stage_bars() as bars:
        fitted = fitting.fit(dataset, backbone, settings, bars)
    stored.save(out, fitting.with_origin(fitted, dataset, labelled_file, columns, seed))
    print_fit(fitted.manifest)
    typer.echo(
        f"\nWrote {out}. `idpr exits report` tests it, and `idpr serve --classifier` serves it."
    )


@app.command()
def report(
    classifier: Annotated[Path, typer.Argument(help="A classifier folder, or its export.")],
    labelled_file: LabelledFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    baselines: Annotated[
        bool, typer.Option(help="Also run TF-IDF, a sentence encoder and text generation.")
    ] = True,
    train: TrainingFile = None,
    sample: Annotated[
        int, typer.Option(min=1, help="Texts on which rivals are timed and generation is run.")
    ] = 100,
    text_column: Column = None,
    label_column: Column = None,
    context_column: Column = None,
) -> None:
    """Compare a classifier with its rivals; columns are by default those of the fit."""
    import msgspec

    from idpr.cli.progress import stage_bars
    from idpr.exits.report import make_report
    from idpr.reports.classifier import print_report
    from idpr.storage.labelled import LabelColumns, read_labelled

    loaded, model_baselines = _load_for_report(classifier)
    origin = loaded.manifest.origin
    usual = origin.columns if origin else LabelColumns()
    columns = LabelColumns(
        text_column or usual.text, label_column or usual.label, context_column or usual.context
    )
    examples = read_labelled(labelled_file, columns)
    with stage_bars() as bars:
        made = make_report(
            loaded,
            examples,
            sample=sample,
            with_baselines=baselines,
            training_file=train,
            bars=bars,
            model_baselines=model_baselines,
        )
    if as_json:
        typer.echo(msgspec.json.format(msgspec.json.encode(made), indent=1))
    else:
        print_report(made)


@app.command()
def export(
    classifier: Annotated[Path, typer.Argument(help="A classifier folder.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    precision: Annotated[
        Literal["int8", "float32"] | None, typer.Option(help="By default, that of the fit.")
    ] = None,
    train: TrainingFile = None,
    browser: Annotated[
        bool, typer.Option(help="Add a JavaScript module and a demo page, with libraries from npm.")
    ] = True,
) -> None:
    """Write a classifier as ONNX graphs, and test its guard again on them."""
    if is_export(classifier):
        raise BadInput(f"{classifier} is an export: name the folder that `idpr exits fit` wrote.")
    if (out / FITTED_MANIFEST).exists():
        raise BadInput(f"{out} holds a classifier: give --out a folder of the export's own.")

    from idpr.cli.progress import stage_bars
    from idpr.exits import stored
    from idpr.exits.export.browser import check_room
    from idpr.exits.export.exporting import export_classifier
    from idpr.exits.export.folder import write_export
    from idpr.files import check_writable
    from idpr.reports.classifier import print_export

    fitted = stored.load(classifier)
    check_writable(out)
    if browser:
        check_room(out)
    with stage_bars() as bars:
        made = export_classifier(fitted, precision or fitted.manifest.precision, train, bars)
    write_export(out, made)
    print_export(made.classifier, [len(graph) for graph in made.graphs])
    typer.echo(f"\nWrote {out}. `idpr serve --classifier` serves it without PyTorch.")
    if browser:
        _add_browser_files(out)


def _add_browser_files(folder: Path) -> None:
    """The export serves without them, so a failure of npm is only a warning."""
    from idpr.exits.export import browser

    browser.write_scripts(folder)
    try:
        browser.write_libraries(folder)
    except WorkerError as error:
        typer.echo(
            f"The demo page lacks its libraries: {error} Export again once npm works, or with "
            "--no-browser if you need no page.",
            err=True,
        )
    else:
        command = shlex.join(["python", "-m", "http.server", "-b", "127.0.0.1", "-d", str(folder)])
        typer.echo(f"Any web server can serve its demo page, such as `{command}`.")


def _load_for_report(folder: Path) -> tuple["GatedClassifier", "ModelBaselines | None"]:
    """An export has no baseline that runs a model, so that its report needs no PyTorch."""
    if is_export(folder):
        from idpr.exits.export.runtime import ExportedClassifier

        return ExportedClassifier.load(folder, threads=1), None
    from idpr.exits.classifier import Classifier
    from idpr.exits.model_baselines import model_baselines

    classifier = Classifier.load(folder)
    return classifier, partial(model_baselines, classifier)
