"""Making images through Gemini's own API."""

import io

import pytest
from PIL import Image
from providers import Gemini
from scripted import Say

from everthread.agent import ToolReturned


@pytest.fixture
def gemini():
    server = Gemini()
    yield server
    server.stop()


@pytest.mark.slow
def test_an_image_is_made_and_edited_and_a_refusal_is_told(gemini, open_agent):
    def create(**arguments):
        gemini.will(Say(calls=[("image_create", arguments)]), "There.")
        *events, end = agent.stream("Paint it")
        return next(e.result for e in events if isinstance(e, ToolReturned)), end.reply.files

    agent = open_agent(
        model={"api": "gemini", "name": gemini.model, "base_url": gemini.url, "api_key": "right"},
        images={"name": "gemini-3.1-flash-image-preview"},
        recall__enabled=False,
    )
    Image.new("RGB", (40, 20), "teal").save(picture := io.BytesIO(), "PNG")
    gemini.pictures += [picture.getvalue(), picture.getvalue(), "IMAGE_SAFETY"]
    _, (first,) = create(prompt="a lighthouse", size="1536x1024")
    assert Image.open(first).size == (40, 20)
    assert gemini.painted[0]["imageConfig"].aspect_ratio == "3:2"
    create(prompt="add a gull", edit=[first.name])
    source, words = gemini.painted[1]["contents"][0].parts
    assert (source.inline_data.data, words.text) == (first.read_bytes(), "add a gull")
    said, files = create(prompt="something else")
    assert "made no image: IMAGE_SAFETY" in said and not files
    gemini.models = [each for each in gemini.models if each.kind != "image"]
    assert "was not found" in create(prompt="a boat")[0]
