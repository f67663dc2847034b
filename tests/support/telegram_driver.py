"""Telegram, for the channels' contract suite."""

import bot_api
from bot_api import TOKEN, BotApi, Refusal, flood
from channel_driver import GROUP, OWNER, STRANGER, Driver, Seen

PLACES = {
    OWNER: (bot_api.OWNER, None),
    STRANGER: (bot_api.STRANGER, None),
    GROUP: (bot_api.GROUP, None),
    "topic": (bot_api.FORUM, 7),
    "general": (bot_api.FORUM, None),
}
FAULTS = ["drop before", "drop after", "gateway", flood(1), Refusal(500, "Internal")]


class TelegramDriver(Driver):
    name, owner_id = "telegram", str(bot_api.OWNER)
    places = (OWNER, GROUP, "topic", "general")
    quick = (
        ("telegram_bot.channel.PRIVATE_GAP_SECONDS", 0.01),
        ("telegram_bot.channel.GROUP_GAP_SECONDS", 0.03),
    )

    def __init__(self, request):
        self.api = BotApi(pace=0.01)
        self.settings = {
            "telegram__token": TOKEN,
            "telegram__api_url": self.api.url,
            "telegram__group_ids": [bot_api.GROUP, bot_api.FORUM],
            "telegram__burst_seconds": 0,
        }

    def write(self, text, *, by=OWNER, place=None, mention=True):
        chat, topic = PLACES[place or by]
        if chat < 0 and mention and not text.startswith("/"):
            text = f"@ever_bot {text}"
        self.api.write(text, user=PLACES[by][0], chat=chat, topic=topic)

    def attach(self, name, data, *, text="", voice=False):
        if voice:
            self.api.write(voice=self.api.file(data, duration=1))
        else:
            self.api.write(document=self.api.file(data, file_name=name), caption=text)

    def seen(self):
        places = {where: place for place, where in PLACES.items()}
        return [
            Seen(places[s.chat, s.topic], s.text, s.earlier, s.file and s.file[1:], s)
            for s in list(self.api.sent)
        ]

    def choose(self, card, label, *, by=OWNER):
        self.api.press(card.raw, label, user=PLACES[by][0])

    def misbehave(self, chance):
        self.api.chaos = lambda _: chance and chance.random() < 0.08 and chance.choice(FAULTS)

    def close(self):
        self.api.stop()
