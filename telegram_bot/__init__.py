"""The Telegram bot, as one `Channel`."""

from ..agent.messaging.channel import Channel, ChannelSetup
from ..config.settings import Settings


def setup(settings: Settings) -> ChannelSetup | None:
    telegram = settings.telegram
    if not telegram.token:
        return None

    def open_channel() -> Channel:
        from .channel import TelegramChannel  # aiogram takes seconds to import.

        return TelegramChannel(telegram)

    owner_ids = [str(each) for each in telegram.owner_ids]
    return ChannelSetup(open_channel, owner_ids, telegram.burst_seconds, telegram.verbose)
