"""What a letter in the outbox holds, and the requests that would deliver it."""

from typing import Any

from aiogram.methods import EditMessageText, SendDocument, SendMessage, SendPhoto, TelegramMethod
from aiogram.types import (
    BufferedInputFile,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
)

from ..agent import Agent
from ..agent.messaging.addresses import ChatAddress
from ..agent.messaging.outbox import OutboxEntry
from ..config.errors import EverthreadError
from ..record.items import derived_from, load_items
from ..record.messages import Message
from .formatting import Piece, formatted, plain

UPLOAD_BYTES = 50_000_000
_PHOTO_BYTES = 10_000_000
_PHOTOS = (".jpg", ".jpeg", ".png", ".webp")
_BUTTONS_IN_A_ROW = 2
# Telegram would fetch a link that a page talked the model into writing.
_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)

Content = Piece | BufferedInputFile
Request = TelegramMethod[Any]


def letters_for(name: str, agent: Agent, message: Message, place: ChatAddress) -> list[OutboxEntry]:
    # With the time, since an agent made anew under an old name uses the same ids.
    key = f"{name}:{message.id}:{message.time.timestamp()}"
    counts = {"text": len(_pieces_of(agent, message)), "file": len(message.files)}
    return [
        OutboxEntry(
            f"{kind}:{key}:{part}",
            place.chat_id,
            place.topic_id,
            kind,
            agent=name,
            item_id=int(message.id),
            part=part,
            run_id=message.run_id if (kind, part) == ("text", 0) else None,
        )
        for kind in ("text", "file")
        for part in range(counts[kind])
    ]


def content_of(letter: OutboxEntry, agent: Agent) -> Content:
    """A message is read only now, so one that was erased meanwhile is not sent."""
    if letter.item_id is None:
        text = letter.body["text"]
        return draft_of(text) if letter.kind == "draft" else plain(text)[0]
    message = agent.threads.message(str(letter.item_id))
    if letter.kind == "text":
        return _pieces_of(agent, message)[letter.part]
    path = message.files[letter.part]
    try:
        if path.stat().st_size > UPLOAD_BYTES:
            raise EverthreadError(f"a bot may send files of at most {UPLOAD_BYTES // 10**6} MB")
        return BufferedInputFile(path.read_bytes(), path.name)
    except OSError as error:
        raise EverthreadError(f"the file cannot be read: {error.strerror}") from None


def draft_of(text: str) -> Piece:
    return formatted(f"{text.rstrip()} …")[0]


def requests_for(letter: OutboxEntry, content: Content) -> list[Request]:
    """The best first. Each of the others is tried if Telegram refuses the one before."""
    to: dict[str, Any] = {"chat_id": letter.chat_id, "message_thread_id": letter.topic_id or None}
    if isinstance(content, BufferedInputFile):
        is_photo = (content.filename or "").lower().endswith(_PHOTOS)
        as_photo = [SendPhoto(photo=content, **to)] * (
            is_photo and len(content.data) < _PHOTO_BYTES
        )
        return [*as_photo, SendDocument(document=content, **to)]
    pieces = [content, content.unformatted()] if content.entities else [content]
    if letter.message_id:
        return [edit(letter.chat_id, letter.message_id, each, _keyboard(letter)) for each in pieces]
    return [
        SendMessage(
            text=piece.text,
            entities=piece.entities or None,
            link_preview_options=_NO_PREVIEW,
            reply_markup=_keyboard(letter),
            # Proposals are made at night.
            disable_notification=letter.key.startswith("confirm:") or None,
            **to,
        )
        for piece in pieces
    ]


def edit(
    chat_id: int, message_id: int, piece: Piece, buttons: InlineKeyboardMarkup | None = None
) -> Request:
    return EditMessageText(
        chat_id=chat_id,
        message_id=message_id,
        text=piece.text,
        entities=piece.entities or None,
        link_preview_options=_NO_PREVIEW,
        reply_markup=buttons,
    )


def _pieces_of(agent: Agent, message: Message) -> list[Piece]:
    with agent.memory.record.read() as db:
        made_from = load_items(db, derived_from(db, [int(message.id)]).get(int(message.id), ()))
    # A reminder holds the owner's words, which are not Markdown.
    is_verbatim = any(each.kind == "schedule" for each in made_from.values())
    return plain(message.text) if is_verbatim else formatted(message.text)


def _keyboard(letter: OutboxEntry) -> InlineKeyboardMarkup | None:
    buttons = [
        InlineKeyboardButton(text=label, callback_data=f"{letter.id}:{choice}")
        for choice, label in (letter.body or {}).get("buttons", ())
    ]
    starts = range(0, len(buttons), _BUTTONS_IN_A_ROW)
    rows = [buttons[start : start + _BUTTONS_IN_A_ROW] for start in starts]
    return InlineKeyboardMarkup(inline_keyboard=rows) if rows else None
