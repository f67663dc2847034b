import io

import pytest
from helpers import eventually
from PIL import Image
from sandboxes import options_for
from toolkit import call
from websites import Site


def picture(colour):
    Image.new("RGB", (8, 8), colour).save(data := io.BytesIO(), "JPEG")
    return data.getvalue()


def test_a_voice_note_is_the_owners_words(start_bot, telegram):
    with Site() as site:
        site.pages["/audio/transcriptions"] = {"text": "Buy oat milk."}
        bot = start_bot(speech__base_url=site.url)
        telegram.write(voice=telegram.file(b"OggS\0\2 sound", duration=2))
        telegram.shown("Noted.")
    assert bot.agent.threads.history()[0].text == "Buy oat milk."


def test_an_album_is_one_turn_though_only_its_caption_names_the_bot(start_bot, telegram):
    for colour, caption in (("red", "@ever_bot which is nicer?"), ("blue", None)):
        sizes = [telegram.file(data, width=8, height=8) for data in (b"small", picture(colour))]
        telegram.write(chat=-1001, photo=sizes, media_group_id="a", caption=caption)
    bot = start_bot()
    telegram.shown("Noted.")
    asked, _ = bot.agent.threads.history("Family 1001")
    assert (asked.text, len(asked.enclosed)) == ("which is nicer?", 2)
    assert [each["file_id"] for each in telegram.called("getFile")] == ["file1", "file3"]


def test_a_document_is_read_though_its_first_download_fails(bot, telegram, model):
    telegram.faults["getFile"].append("drop before")
    telegram.write(document=telegram.file(b"The rent is 940 euros.", file_name="lease.txt"))
    telegram.shown("Noted.")
    assert "940 euros" in model.prompt


def test_a_file_too_large_for_a_bot_is_named_and_the_words_go_on(bot, telegram, model):
    film = telegram.file(b"", file_name="film.mkv") | {"file_size": 21 * 2**20}
    telegram.write(document=film, caption="Look at this")
    telegram.shown("film.mkv was left out")
    telegram.shown("Noted.")
    assert "Look at this" in model.prompt and telegram.called("getFile") == []


def test_a_reply_brings_what_it_quotes_and_a_location_is_described(bot, telegram, model):
    bot.agent.say("The train leaves at 6.", thread="elsewhere", channel="owner")
    quoted = telegram.as_message(telegram.shown("The train"))
    telegram.write(reply_to_message=quoted, location={"latitude": 58.38, "longitude": 26.72})
    telegram.shown("Noted.")
    assert "being replied to" in model.prompt and "58.38, 26.72" in model.prompt


def test_a_private_file_is_kept_and_a_group_is_told_nothing_of_it(bot, telegram, model):
    telegram.write(document=telegram.file(b"The rent is 940.", file_name="lease.txt"))
    telegram.shown("Noted.")
    model.will("Seen.")
    theirs = telegram.file(b"No pets.", file_name="lease.txt")
    telegram.write(chat=-1001, document=theirs, caption="@ever_bot read this")
    telegram.shown("Seen.")
    assert "No pets." in model.prompt
    assert not any(word in str(model.asked()[-1]) for word in ("940", "/workspace", "sandbox_exec"))
    files = bot.agent.sandbox.files
    assert [files.read(each.path) for each in files.files()] == ["The rent is 940."]


@pytest.mark.slow
def test_a_table_sent_earlier_is_summed_and_its_chart_comes_as_a_photo(start_bot, telegram, model):
    start_bot(**options_for())
    rows = "".join(f"2026-10-01,Travel,{amount}\n" for amount in range(100))
    telegram.write(document=telegram.file(f"day,kind,sum\n{rows}".encode(), file_name="out.csv"))
    telegram.shown("Noted.")
    code = (
        "import pandas; sums = pandas.read_csv('attachments/out.csv')['sum'];"
        "sums.plot().figure.savefig('a.png'); print(sums.sum())"
    )
    run = call("sandbox_exec", command=f'python3 -c "{code}"')
    model.will(run, call("file_send", path="a.png"), "Summed.")
    telegram.write("How much did I spend on travel last quarter?")
    telegram.shown("Summed.")
    assert "4950" in model.prompt
    eventually(lambda: telegram.called("sendPhoto"))
