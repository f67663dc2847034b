"""Discord, for the channels' contract suite."""

import re

import discord_api
from channel_driver import GROUP, OWNER, STRANGER, Driver, Seen
from discord_api import BOT, DIRECT, TOKEN, VOICE, DiscordApi
from helpers import eventually

PEOPLE = {OWNER: discord_api.OWNER, STRANGER: discord_api.STRANGER}
CHANNELS = {GROUP: discord_api.GROUP} | {who: DIRECT[id_] for who, id_ in PEOPLE.items()}
FAULTS = ["drop before", "drop after", "gateway", "flood"]


class DiscordDriver(Driver):
    name, owner_id = "discord", discord_api.OWNER

    def __init__(self, request):
        self.api = DiscordApi()
        self.settings = {
            "discord__token": TOKEN,
            "discord__api_url": self.api.url,
            "discord__group_ids": [discord_api.GROUP],
            "discord__burst_seconds": 0,
        }

    def wait_for_bot(self):
        eventually(lambda: self.api.histories_read)

    def write(self, text, *, by=OWNER, place=None, mention=True, **more):
        text = f"<@{BOT}> {text}" if place == GROUP and mention else text
        return self.api.write(text, PEOPLE[by], CHANNELS[place or by], **more)

    def attach(self, name, data, *, text="", voice=False):
        self.api.write(text, files=[(name, data)], flags=VOICE if voice else 0)

    def seen(self):
        places = {channel: place for place, channel in CHANNELS.items()}
        return [
            Seen(
                places[each["channel_id"]],
                _as_shown(each["content"]),
                [_as_shown(text) for text in self.api.earlier[each["id"]]],
                next((self.api.files[file["id"]] for file in each["attachments"]), None),
                each,
            )
            for each in self.api.sent()
        ]

    def choose(self, card, label, *, by=OWNER):
        self.api.press(card.raw, label, PEOPLE[by])

    def misbehave(self, chance):
        self.api.chaos = lambda: chance and chance.random() < 0.08 and chance.choice(FAULTS)

    def close(self):
        self.api.thread.stop()
        assert (self.api.violations, self.api.pinged) == ([], [])


def _as_shown(content):
    """Without stars that make emphasis, and without escapes."""
    return re.sub(r"\\([^\w\s]|_)|\*", lambda found: found[1] or "", content)
