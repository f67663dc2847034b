"""The people's end of a chat service, as the channels' contract suite drives it."""

import re
from dataclasses import dataclass, field

from helpers import eventually

OWNER, STRANGER, GROUP = "owner", "stranger", "group"


@dataclass
class Seen:
    """A message of the bot's, as an app shows it."""

    place: str
    """OWNER's or STRANGER's private chat, GROUP, or another of the driver's `places`."""
    text: str = ""
    earlier: list = field(default_factory=list)
    """Its texts before each edit."""
    file: tuple | None = None
    """Its name and bytes."""
    raw: object = None


class Driver:
    """A subclass is made with pytest's `request`, for any fixture that it needs."""

    name: str
    """The channel's."""
    settings: dict
    """For `configure`. They serve GROUP and wait for no burst, and nobody is an owner yet."""
    owner_id: str
    places = (OWNER, GROUP)
    """Without GROUP, the tests of groups are skipped."""
    streams = True
    speaks = True
    """Whether the channel has the setting `voice_replies`."""
    quick = ()
    """Pairs of a constant under `everthread.` and the value that keeps tests short."""

    def write(self, text, *, by=OWNER, place=None, mention=True):
        """Write in one's private chat, or in a group, where `mention` addresses the bot."""
        raise NotImplementedError

    def attach(self, name, data, *, text="", voice=False):
        """The owner sends a file, or a voice note."""
        raise NotImplementedError

    def seen(self):
        """All that the bot has sent, oldest first."""
        raise NotImplementedError

    def choose(self, card, label, *, by=OWNER):
        """Answer a question. With no buttons, that is the command which it lists."""
        self.write(re.search(rf"{label}: (/answer \w+ \w+)", card.text)[1], by=by)

    def wait_for_bot(self):
        """Return once a bot that starts for the first time will get what is written."""

    def misbehave(self, chance):
        """From now on, fail some requests as this `Random` decides. None ends that."""
        raise NotImplementedError

    def close(self):
        """Stop what was started, and assert that the service's rules were kept."""

    def texts(self, place=OWNER):
        return [each.text for each in self.seen() if each.place == place and not each.file]

    def shown(self, words):
        """Wait for the newest message that holds the words."""
        try:
            return eventually(lambda: [each for each in self.seen() if words in each.text])[-1]
        except AssertionError as error:
            error.add_note(f"{words!r} is not among {[each.text for each in self.seen()]}")
            raise

    def files(self):
        return eventually(lambda: [each.file for each in self.seen() if each.file])
