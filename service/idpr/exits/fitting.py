"""From labelled texts to a guarded classifier."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from idpr.errors import BadInput
from idpr.exits import readouts
from idpr.exits.backbone import Backbone
from idpr.exits.dataset import ClassifierSettings, LabelledSet, digest
from idpr.exits.floors import HeldOutTexts
from idpr.exits.gates import all_signals, replay
from idpr.exits.guard import choose_gate
from idpr.exits.heads import LayerFeatures
from idpr.exits.manifest import ClassifierManifest, TrainingSource
from idpr.exits.notes import fit_notes
from idpr.exits.records import ProgressBars, silent
from idpr.exits.rejection import fit_familiarity, rejection_thresholds
from idpr.exits.rows import encode_row, lay_out
from idpr.exits.splits import validation_rows
from idpr.exits.stored import FittedClassifier
from idpr.exits.training import FOLDS, EncodedCorpus, TrainedHeads, cross_validate, train_heads
from idpr.storage.labelled import LabelColumns

Extractor = Callable[..., LayerFeatures]


def fit(
    dataset: LabelledSet,
    backbone: Backbone,
    settings: ClassifierSettings,
    bars: ProgressBars = silent,
    extract: Extractor = readouts.extract,
) -> FittedClassifier:
    """Read the texts once at full depth; train, order the gates, and test them."""
    checkpoints, split = _checkpoints(settings, backbone.depth), dataset.split
    rows = [
        encode_row(backbone.tokenizer, settings.readout, example.text, example.context, number)
        for number, example in enumerate(dataset.examples, 1)
    ]
    sequences, index = lay_out(rows)
    read = readouts.READERS[settings.readout]
    progress = bars("Reading texts", len(sequences))
    features = extract(backbone, sequences, checkpoints, read, progress)
    corpus = EncodedCorpus(features, index, dataset.labels, len(dataset.names))
    trained = train_heads(corpus, split, bars("Training heads", len(checkpoints)))

    tuning = all_signals(trained.tuning_logits, checkpoints)
    calibration = HeldOutTexts(
        split.calibration,
        dataset.labels[split.calibration],
        all_signals(corpus.logits(trained.heads, split.calibration), checkpoints),
    )
    validation = _cross_validated(dataset, corpus, trained, checkpoints, settings, bars)
    choice = choose_gate(
        tuning, calibration, validation, dataset.names, settings.max_harm, settings.label_limit
    )
    gate, guard = choice.gate, choice.guard

    familiarity = fit_familiarity(corpus, split, replay(gate, tuning).odds)
    reject_below, reject_label_below = rejection_thresholds(
        corpus, familiarity, gate, calibration, validation, settings.reject_rate
    )
    unread = backbone.tokenizer.unknown_share(sequences)
    tuning_labels = dataset.labels[split.tuning]
    manifest = ClassifierManifest(
        model=anchored(backbone.name),
        precision=backbone.precision,
        readout=settings.readout,
        checkpoints=checkpoints,
        labels=dataset.names,
        contexts=dataset.examples[0].context is not None,
        gate=gate,
        guard=guard,
        mean_blocks=float(replay(gate, calibration.history).blocks.mean()),
        rivals=choice.rivals,
        passed_gates=choice.passed,
        reject_rate=0.0 if reject_below is None else settings.reject_rate,
        reject_below=reject_below,
        reject_label_below=reject_label_below,
        training_rows=len(split.learning),
        tuning_accuracy=tuple(float((head.label == tuning_labels).mean()) for head in tuning),
        notes=fit_notes(guard, settings, rejects=reject_below is not None, unread=unread),
    )
    witness = readouts.witness(backbone, checkpoints)
    return FittedClassifier(manifest, tuple(trained.heads), familiarity, witness)


def with_origin(
    fitted: FittedClassifier, dataset: LabelledSet, source: str, columns: LabelColumns, seed: int
) -> FittedClassifier:
    origin = TrainingSource(anchored(source), columns, digest(dataset.examples), seed)
    return replace(fitted, manifest=replace(fitted.manifest, origin=origin))


def anchored(name: str) -> str:
    """Make a local path hold from any folder; a name on the hub stays as it is."""
    local = Path(name).expanduser()
    return str(local.absolute()) if local.exists() else name


def _checkpoints(settings: ClassifierSettings, depth: int) -> tuple[int, ...]:
    if not settings.checkpoints:
        usual = readouts.default_checkpoints(depth)
        # Before any block, the last position knows only its own token.
        return usual[1:] if settings.readout == "last" else usual
    if not all(0 <= blocks <= depth for blocks in settings.checkpoints):
        raise BadInput(f"--checkpoints must lie between 0 and the model's {depth} blocks.")
    return tuple(sorted({*settings.checkpoints, depth}))


def _cross_validated(
    dataset: LabelledSet,
    corpus: EncodedCorpus,
    trained: TrainedHeads,
    checkpoints: tuple[int, ...],
    settings: ClassifierSettings,
    bars: ProgressBars,
) -> HeldOutTexts:
    """Hold out, fold by fold, the training texts of labels that calibration has too few of."""
    rows = validation_rows(dataset.split, dataset.labels, settings.label_limit, settings.seed)
    progress = (bars if len(rows) else silent)("Cross-validating small labels", FOLDS)
    logits = cross_validate(corpus, dataset.split, trained, rows, progress)
    return HeldOutTexts(rows, dataset.labels[rows], all_signals(logits, checkpoints))
