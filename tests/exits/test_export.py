import json
import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import onnx
import pytest
import torch

from idpr.errors import BadInput, Mismatch, TooLong
from idpr.exits import lone, stored
from idpr.exits.backbone import PACKED_FAMILIES, Backbone
from idpr.exits.baselines import columns
from idpr.exits.classifier import Classifier
from idpr.exits.dataset import ClassifierSettings, LabelledSet, fitted_set
from idpr.exits.export import exporting, families, graph
from idpr.exits.export.folder import FORMAT, Export, read_export
from idpr.exits.export.layers import Layers
from idpr.exits.export.layout import FREE_PADDING, layout_of, lone_layout, similar_lengths
from idpr.exits.export.runtime import ExportedClassifier, open_session
from idpr.exits.export.stages import stage_graph
from idpr.exits.fitting import fit
from idpr.exits.floors import HeldOutTexts
from idpr.exits.gates import ConfidenceGate, FixedDepth, all_signals, replay
from idpr.exits.guard import certify_again
from idpr.exits.loading import load_classifier
from idpr.exits.manifest import Guard
from tests.exits import tiny
from tests.exits.tiny import run

RELEASED = Path(__file__).parents[1] / "released/classifier/fitted"
TEXTS = [example.text for example in tiny.texts(300, seed=5)] + tiny.STRANGE
RULED = tiny.ruled(40, 0, ["{} {}.", "{} the {} today. Please."])
RULED[0] = replace(RULED[0], text="card " * 300)  # which gets a call apart from its clauses


def export(source, out, *flags):
    return run("export", source, "--out", out, "--no-browser", *flags)


def outline(decisions):
    return [(decision.label, decision.blocks) for decision in decisions]


@pytest.fixture(scope="module")
def exported(export_folder):
    return load_classifier(export_folder)


@pytest.fixture
def copied(export_folder, tmp_path):
    return shutil.copytree(export_folder, tmp_path / "export")


@pytest.mark.parametrize(
    ("family", "examples", "readout"),
    [
        *((family, tiny.texts(80), "pooled") for family in sorted(PACKED_FAMILIES)),
        ("bert", RULED, "pooled"),
        ("llama", RULED, "last"),
    ],
)
def test_graphs_compute_what_the_model_does(backbone_folder, family, examples, readout):
    backbone = Backbone(backbone_folder(family), "float32")
    with torch.no_grad():  # new biases are zero and new norms one, which would hide their misuse
        for weights in backbone.network.parameters():
            if weights.ndim == 1:
                weights += torch.linspace(-0.3, 0.3, len(weights))
    settings = ClassifierSettings(readout=readout, checkpoints=(1, 3), max_label_harm=1)
    fitted = fit(LabelledSet.of(examples, settings), backbone, settings)
    source, tokenizer = Classifier(fitted, backbone), backbone.tokenizer
    rows = source.encode(*columns(examples))
    expected = source.full_logits(rows)
    for precision, allowed in (("float32", 1e-4), ("int8", 0.15)):
        graphs = [stage_graph(fitted, backbone, step, precision) for step in range(3)]
        for each in graphs:
            onnx.checker.check_model(each, full_check=True)
        parts = fitted.manifest, source.familiarity, tokenizer.limit, tokenizer.to_json(), graphs
        found = ExportedClassifier(Export(*parts)).full_logits(rows)
        assert np.linalg.norm(found - expected) < allowed * np.linalg.norm(expected)


def test_it_decides_as_its_source_does(source_folder, exported):
    ours, theirs = exported.classify(TEXTS), load_classifier(source_folder).classify(TEXTS)
    assert np.mean([a.label == b.label for a, b in zip(ours, theirs, strict=True)]) > 0.97
    assert {decision.rejected for decision in ours} == {True, False}
    assert len({decision.blocks for decision in ours}) > 1
    assert exported.certified


def test_a_text_alone_gets_its_result_in_a_batch_and_runs_no_later_stage(export_folder):
    exported, ran = load_classifier(export_folder), []
    together = exported.classify(TEXTS)

    class Counted:
        def __init__(self, session, blocks):
            self.run = lambda *arguments: ran.append(blocks) or session.run(*arguments)

    checkpoints = exported.manifest.checkpoints
    for stage, blocks in zip(exported._stages, checkpoints, strict=True):
        stage.session = Counted(stage.session, blocks)
    for text, expected in zip(TEXTS, together, strict=True):
        ran.clear()
        [alone] = exported.classify([text])
        assert outline([alone]) == outline([expected])
        assert alone.confidence == pytest.approx(expected.confidence, abs=1e-3)
        assert ran == [blocks for blocks in checkpoints if blocks <= alone.blocks]


def test_a_long_text_among_short_ones_pads_none_and_changes_none(exported):
    texts = [*TEXTS[:40], "card loan " * 200]
    together = exported.full_logits(exported.encode(texts, [None] * len(texts)))
    alone = [exported.full_logits(exported.encode([text], [None])) for text in texts]
    assert together == pytest.approx(np.concatenate(alone, axis=1), abs=0.01)
    for longest, calls in ((FREE_PADDING + 2, 1), (FREE_PADDING + 3, 2)):
        assert len(list(similar_lengths([1, longest]))) == calls


def test_a_lone_sequence_has_the_layout_of_a_batch_of_one():
    np.testing.assert_equal(lone_layout(5), layout_of(np.array([5])))


@pytest.mark.parametrize(("spare", "batched"), [(0, False), (-1, True)])
def test_a_lone_text_with_very_many_labels_runs_as_a_batch(exported, monkeypatch, spare, batched):
    batches, run_batch = [], exported._run_batch
    monkeypatch.setattr(exported, "_run_batch", lambda *parts: batches.append(run_batch(*parts)))
    monkeypatch.setattr(lone, "MOST_LABELS", len(exported.manifest.labels) + spare)
    assert exported.classify(["card help please now"])[0].label == "cards"
    assert bool(batches) == batched


@pytest.mark.parametrize("width", [37, 48, 2048])
def test_integer_layers_of_any_width_multiply_rightly(width):
    linear, stage = torch.nn.Linear(width, 64), graph.Graph()
    inputs = stage.input("states", np.float32, ["tokens", width])
    stage.output("product", Layers(stage, "int8").linear(inputs, linear), ["tokens", 64])
    states = torch.randn(3, width) * torch.tensor([[1], [0], [100]])
    feed = {"states": states.numpy(), **lone_layout(3)}
    [found] = open_session(stage.serialise(), 1).run(None, feed)
    expected = linear(states).numpy(force=True)
    assert all(np.linalg.norm(found - expected, axis=1) < 0.04 * np.linalg.norm(expected, axis=1))


def test_its_tokenizer_keeps_the_limit_and_reads_control_tokens_as_text(source_folder, exported):
    texts = ["<think> card <|im_start|>", "card " * 512]
    nothing = [None, None]
    assert exported.encode(texts, nothing) == load_classifier(source_folder).encode(texts, nothing)
    with pytest.raises(TooLong, match="513 tokens"):
        exported.classify(["card " * 513])


def test_the_certificate_is_that_of_the_graphs(source_folder, exported):
    fitted, manifest = stored.load(source_folder).manifest, exported.manifest
    dataset = fitted_set(fitted, None)
    held = dataset.split.calibration
    rows = exported.encode(*columns([dataset.examples[row] for row in held]))
    history = all_signals(exported.full_logits(rows), manifest.checkpoints)
    exits, labels = replay(manifest.gate, history), dataset.labels[held]
    harmed = (history[-1].label == labels) & (exits.label != labels)
    assert manifest.guard.passed
    assert harmed.sum() <= manifest.guard.harmful
    assert manifest.mean_blocks == exits.blocks.mean()
    assert all(np.array(manifest.gate.floors) <= fitted.gate.floors)


@pytest.mark.parametrize(
    ("wrong_odds", "kept"), [(0.5, ConfidenceGate(1, 1)), (2, ConfidenceGate(1, 3)), (4, None)]
)
def test_numerics_that_harm_get_a_safer_gate_and_lower_floors(wrong_odds, kept):
    labels = np.arange(400) % 2
    logits = np.stack([5.0 * np.eye(2)[labels]] * 2)
    logits[0, :80:2] = [0, wrong_odds]  # the first head misses 40 texts of label 0
    texts = HeldOutTexts(np.arange(400), labels, all_signals(logits, (0, 1)))
    guard = Guard(0.02, 0.95, 400, True, label_limit=0.05)
    passed = [ConfidenceGate(1, 3), ConfidenceGate(1, 1)]
    choice = certify_again(ConfidenceGate(1, 1, floors=(0.9, 0.2)), guard, passed, texts)
    if kept is None:
        assert (choice.gate, choice.guard.passed) == (FixedDepth(1), False)
    else:
        assert msgspec.structs.replace(choice.gate, floors=()) == kept
        assert choice.gate.floors == pytest.approx((1 / (1 + np.exp(wrong_odds)), 0.2))


def test_a_moved_file_is_asked_for_and_no_other_will_do(fit_to, tmp_path):
    source, out = fit_to("bert", tiny.texts(60)), tmp_path / "export"
    moved = source.with_name("train.jsonl").rename(tmp_path / "moved.jsonl")
    other = tiny.write(tmp_path / "other.jsonl", tiny.texts(61))
    for flags in ([], ["--train", other]):
        with pytest.raises(BadInput, match="--train"):
            export(source, out, *flags)
        assert not out.exists()

    assert "full depth is used" in export(source, out, "--train", moved)
    assert str(tmp_path.parent) not in (out / "export.json").read_text()
    (out / "stage9-mine.onnx").touch()
    export(source, out, "--train", moved, "--precision", "float32")
    assert load_classifier(out).precision == "float32"
    assert len(list(out.glob("*.onnx"))) == len(read_export(out).graphs) + 1


def test_what_cannot_be_tested_or_written_is_refused(
    source_folder, export_folder, fit_to, tmp_path
):
    for source, out, words in (
        (RELEASED, tmp_path / "out", "another release"),
        (fit_to("gpt2", tiny.texts(60)), tmp_path / "out", "cannot be exported"),
        (export_folder, tmp_path / "out", "is an export"),
        (source_folder, source_folder, "holds a classifier"),
        (tmp_path, tmp_path / "out", "not a whole classifier"),
    ):
        with pytest.raises(BadInput, match=words):
            export(source, out)
    assert not list(tmp_path.iterdir())
    with pytest.raises(BadInput, match="holds an export"):
        run("fit", source_folder.with_name("train.jsonl"), "--out", export_folder)


def test_other_splits_than_the_fits_are_refused(source_folder):
    fitted = stored.load(source_folder)
    manifest = replace(fitted.manifest, origin=replace(fitted.manifest.origin, seed=1))
    with pytest.raises(BadInput, match="cannot be tested again"):
        exporting.export_classifier(replace(fitted, manifest=manifest), "int8")


def test_graphs_that_differ_from_the_model_are_refused(source_folder, monkeypatch):
    monkeypatch.setattr(families, "blocks", lambda layers, _, x, __: layers.graph("Neg", x))
    with pytest.raises(Mismatch, match="do not compute"):
        exporting.export_classifier(stored.load(source_folder), "int8")


def test_a_stage_holds_no_more_than_a_file_can(monkeypatch):
    monkeypatch.setattr(graph, "MOST_BYTES", 8)
    stage = graph.Graph()
    stage.constant(np.zeros(8, np.int8))
    with pytest.raises(BadInput, match="2 GiB"):
        stage.constant(np.int8(0))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda file: file.update(format=FORMAT + 1), "upgrade"),
        (lambda file: file.pop("tokenizer"), "damaged"),
        (lambda file: file["stages"].pop(), "do not match"),
        (lambda file: file["classifier"]["labels"].pop(), "do not match"),
        (lambda file: file["stages"][1].update(sha256="0"), "checksum"),
        (lambda file: file["stages"][1].update(file="../stage1.onnx"), "not the name"),
        (lambda file: file["stages"][1].update(file=f"stage1-{0:012}.onnx"), "not a whole export"),
    ],
)
def test_a_damaged_or_later_export_is_refused(copied, change, words):
    file = json.loads((copied / "export.json").read_text())
    change(file)
    (copied / "export.json").write_text(json.dumps(file))
    with pytest.raises(BadInput, match=words):
        load_classifier(copied)
