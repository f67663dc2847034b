import base64
import io
import json
import os
from pathlib import Path

import pytest
from helpers import files_holding
from PIL import Image
from scripted import Refuse
from websites import Serve, Site

from everthread.agent import Attachment, Incoming
from everthread.config.errors import InputError
from everthread.tools.images.store import ImageStore, normalize_image

RECEIPT = "A receipt from Zanzibar Hardware for a ladder, 84 euros."


def image(form="PNG", size=(40, 20), **options):
    Image.new("RGB", size, "red").save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def photo(text="Keep this"):
    return Incoming(text, [Attachment("IMG_1.jpg", image("JPEG"))])


def shows_an_image(request):
    return "data:image/" in json.dumps(request["messages"])


def kept(home):
    return list((home / "attachments").glob("image-*"))


def test_an_image_is_seen_in_its_turn_and_recalled_as_text(quick, model):
    agent = quick()
    model.will(RECEIPT, purpose="vision")
    agent.ask(photo())
    assert shows_an_image(model.asked("vision")[0]) and shows_an_image(model.asked()[0])
    agent.ask("Thanks")
    assert not shows_an_image(model.asked()[1])
    agent.ask("How much was the ladder?", thread="other")
    assert "84 euros" in model.prompt and "IMG_1.jpg" in model.prompt


def test_a_separate_vision_model_serves_a_blind_main_one(quick, model, new_model):
    eyes = new_model()
    eyes.will(RECEIPT, purpose="vision")
    agent = quick(images__vision={"name": "eyes", "base_url": eyes.url}, model__api_key="main-key")
    agent.ask(photo())
    assert RECEIPT in model.prompt and not any(map(shows_an_image, model.requests))
    assert "main-key" not in eyes.requests[0]["authorization"]


def test_a_model_that_cannot_see_still_gets_the_message_and_the_reason(quick, model):
    model.will(Refuse(400, "image input is not supported"), purpose="vision")
    quick().ask(photo("What is this?"))
    assert "What is this?" in model.prompt and "images.vision.name" in model.prompt
    assert not shows_an_image(model.asked()[0])


def test_a_model_that_refuses_the_turns_image_is_asked_without_it(quick, model):
    model.will(Refuse(400, "no images"), "A ladder.")
    assert quick().ask(photo()).text == "A ladder."
    assert [shows_an_image(request) for request in model.asked()] == [True, False]


def test_erasure_takes_the_file_from_the_agent_and_its_clone(quick, model, home):
    agent = quick()
    model.will(RECEIPT, "A cat.", purpose="vision")
    agent.ask(photo())
    agent.ask(photo("And this"), thread="pets")
    clone = agent.fork("twin", "everything").root
    assert len(kept(clone)) == 2
    agent.forget(agent.preview_forgetting(matching="Zanzibar"))
    assert len(kept(home)) == len(kept(clone)) == 1 and files_holding(home, "Zanzibar") == []
    agent.forget(agent.preview_forgetting(thread="pets"))
    assert kept(home) == kept(clone) == []


def test_an_image_left_by_a_crash_is_swept_away(quick, home):
    agent = quick()
    agent.ask(photo())
    (described,) = kept(home)
    for path in (described, agent.integrations.images.keep(image())):
        os.utime(path, (0, 0))
    agent.integrations.after_erase()
    assert kept(home) == [described]


def test_a_deleted_thread_takes_its_new_images_with_it(quick, home):
    agent = quick()
    agent.ask(photo(), thread="pets")
    assert len(kept(home)) == 1
    agent.threads.delete("pets")
    assert kept(home) == []


def test_an_image_that_is_being_described_outlasts_a_sweep(quick, home, monkeypatch):
    keep = ImageStore.keep

    def keep_and_sweep(store, data):
        path = keep(store, data)
        store.sweep()
        return path

    monkeypatch.setattr(ImageStore, "keep", keep_and_sweep)
    quick().ask(photo())
    assert len(kept(home)) == 1


def test_a_photo_is_turned_upright_shrunk_and_stripped():
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "SecretCam"
    picture = normalize_image(image("JPEG", (4096, 1024), exif=exif))
    assert Image.open(io.BytesIO(picture.data)).size == (512, 2048)
    assert b"SecretCam" not in picture.data


def test_a_damaged_or_vast_image_is_refused():
    with pytest.raises(InputError, match="damaged"):
        normalize_image(image()[:50])
    Image.new("1", (9000, 9000)).save(vast := io.BytesIO(), "PNG")
    with pytest.raises(InputError, match="million pixels"):
        normalize_image(vast.getvalue())


@pytest.fixture
def painter(site, quick):
    made = {"data": [{"b64_json": base64.b64encode(image()).decode()}]}
    site.pages |= {"/images/generations": made, "/images/edits": made}
    return quick(images={"name": "brush", "base_url": site.url, "api_key": "paint-key"})


def test_an_image_is_made_sent_edited_and_forgotten(painter, site, use, home):
    use(painter, "image_create", prompt="a lighthouse at dusk")
    (first,) = map(Path, use.reply.files)
    assert first.read_bytes() == normalize_image(image()).data
    assert json.loads(site.visits[0].body) == {"model": "brush", "prompt": "a lighthouse at dusk"}
    assert site.visits[0].headers["Authorization"] == "Bearer paint-key"
    use(painter, "image_create", prompt="add a gull", edit=[first.name])
    assert site.visits[1].path == "/images/edits" and first.read_bytes() in site.visits[1].body
    assert "No image is kept" in use(painter, "image_create", prompt="x", edit=["../config.toml"])
    painter.forget(painter.preview_forgetting(matching="lighthouse"))
    assert first not in kept(home)


def test_a_link_to_the_image_may_lead_only_to_its_own_server(painter, site, use):
    site.pages |= {"/images/generations": {"data": [{"url": f"{site.url}/1"}]}, "/1": image()}
    assert "will be sent" in use(painter, "image_create", prompt="a boat")
    with Site() as other:
        site.pages["/images/generations"] = {"data": [{"url": other.url}]}
        assert "private address" in use(painter, "image_create", prompt="a ship")
        assert other.visits == []
    site.pages["/images/generations"] = Serve({"error": {"message": "paint-key is rude"}}, 400)
    assert "… is rude" in use(painter, "image_create", prompt="a raft")
