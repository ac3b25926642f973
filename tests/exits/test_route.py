import pytest

from tests.exits import tiny
from tests.harness import gateway

pytestmark = pytest.mark.anyio

TEXTS = [example.text for example in tiny.texts(3, seed=2)]


async def test_text_or_list_gets_label_confidence_and_blocks(
    classifier, classifier_folder, tmp_path
):
    expected = classifier.classify(TEXTS)
    async with gateway(tmp_path, classifier=classifier_folder) as site:

        async def post(body):
            return await site.client.post("/classify", json=body)

        one = (await post({"text": TEXTS[0]})).json()
        assert (one["label"], one["blocks"]) == (expected[0].label, expected[0].blocks)
        assert one["confidence"] == pytest.approx(expected[0].confidence)
        for body in ({"text": TEXTS}, TEXTS, [{"text": text} for text in TEXTS]):
            labels = [each["label"] for each in (await post(body)).json()]
            assert labels == [each.label for each in expected]
        assert await site.metric("classified_texts_total") == 10

        for body, cause in (
            ({"text": [TEXTS[0], " "]}, "Text 2 is empty"),
            ({"text": 7}, "valid string"),
            ({"text": ["a"] * 5000}, "4096"),
            ({"text": "a " * 2000}, "tokens"),
            ({"text": "a", "context": "a rule"}, "context"),
        ):
            refusal = await post(body)
            assert refusal.is_client_error
            assert cause in refusal.json()["error"]["message"]


async def test_without_a_classifier_it_names_the_command(site):
    response = await site.client.post("/classify", json={"text": "a"})
    assert response.status_code == 404
    assert "idpr exits fit" in response.json()["error"]["message"]
