"""What Kustomize builds, against the published schemas."""

import pytest
import yaml

from tests.deploy.shipped import DEPLOY, manifests, output, program

OLDEST = "1.30"  # the first that can sleep in a preStop hook by default


@pytest.fixture(scope="module")
def validator():
    return pytest.importorskip("kubernetes_validate", reason="scripts/check-deploy installs it")


@pytest.fixture(scope="module")
def built(validator):
    return list(yaml.safe_load_all(output(program("kubectl"), "kustomize", DEPLOY)))


def values(tree, *keys):
    if isinstance(tree, dict):
        yield from (tree[key] for key in keys if key in tree)
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from values(branch, *keys)


def test_every_object_fits_its_schema(validator, built):
    checked = [
        validator.validate(each, OLDEST, strict=True)
        for each in built
        if each["kind"] != "ScaledObject"
    ]
    assert set(checked) == {OLDEST}


def test_every_reference_is_to_something_that_is_built(built):
    names = {(each["kind"], each["metadata"]["name"]): each for each in built}
    for reference in values(built, "configMap", "configMapRef"):
        data = names["ConfigMap", reference["name"]]["data"]
        assert {item["key"] for item in reference.get("items", ())} <= set(data)
    assert all(("Deployment", each["name"]) in names for each in values(built, "scaleTargetRef"))
    assert "idpr-with-controller" not in values(built, "image")


def test_the_scalers_fit_kedas_schema():
    keda = pytest.importorskip(
        "cloudcoil.models.keda.v1alpha1", reason="scripts/check-deploy installs it"
    )
    for each in manifests("ScaledObject").values():
        read = keda.ScaledObject.model_validate(each)  # drops the fields that it does not know
        assert read.model_dump(by_alias=True, exclude_unset=True)["spec"] == each["spec"]
