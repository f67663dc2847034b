"""A Telegram user account of the agent's own, for the channels' contract suite."""

import mtproto
from channel_driver import GROUP, OWNER, STRANGER, Driver, Seen

from everthread.config.channels import TelegramAccountSettings
from everthread.config.paths import Home
from everthread.tools.telegram_account import save_session

PLACES = {OWNER: mtproto.MAX, STRANGER: mtproto.SAM, GROUP: mtproto.FAMILY}
ACCOUNT = {"phone": mtproto.PHONE, "api_id": mtproto.API_ID, "api_hash": mtproto.API_HASH}
FAULTS = ["drop before", "drop after", "drop after", 1]


def sign_in(telegram, home):
    """Give the home a session, and return the settings that go with it."""
    session = telegram.new_session(signed_in=True)
    save_session(Home(home), TelegramAccountSettings(**ACCOUNT), session)
    return {f"telegram_account__{key}": value for key, value in ACCOUNT.items()}


class TelegramAccountDriver(Driver):
    name, owner_id = "telegram_account", str(mtproto.MAX)
    quick = (("agent.messaging.adapters.telegram_account.GAP_SECONDS", 0.01),)

    def __init__(self, request):
        self.telegram = mtproto.Telegram()
        self.telegram.write("Hello", date=mtproto.now().replace(year=2020))
        self.settings = sign_in(self.telegram, request.getfixturevalue("home")) | {
            "telegram_account__whose": "agent",
            "telegram_account__group_ids": [mtproto.FAMILY],
            "telegram_account__burst_seconds": 0,
        }

    def write(self, text, *, by=OWNER, place=None, mention=True):
        mention = place == GROUP and mention and not text.startswith("/")
        text = f"@ever_user {text}" if mention else text
        self.telegram.write(text, PLACES[by], PLACES[place or by], mentioned=mention)

    def attach(self, name, data, *, text="", voice=False):
        self.telegram.write(text, media=self.telegram.document(name, data, voice))

    def seen(self):
        places = {chat: place for place, chat in PLACES.items()}
        return [
            Seen(places[each.chat], each.message.message, each.earlier, each.file, each)
            for each in list(self.telegram.sent)
        ]

    def misbehave(self, chance):
        self.telegram.chaos = lambda _: (
            chance.choice(FAULTS) if chance and chance.random() < 0.03 else None
        )

    def close(self):
        self.telegram.stop()
