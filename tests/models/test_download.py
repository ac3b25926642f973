from idpr.models.download import revision


def test_revision_is_the_hubs_commit(tmp_path):
    assert revision(tmp_path / "models--org--model" / "snapshots" / "0a1b") == "0a1b"
    assert revision(tmp_path / "snapshots" / "latest") != "latest"


def test_revision_of_a_folder_follows_its_weights_and_not_its_place(tmp_path):
    revisions = []
    for name, weights in {"a": b"12" * 9000, "copy": b"12" * 9000, "tuned": b"13" * 9000}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.safetensors").write_bytes(weights)
        revisions.append(revision(tmp_path / name))
    assert revisions[0] == revisions[1] != revisions[2]
