"""What an item holds beside its text: a class for each kind, stored as one JSON object.

An item is loaded with its detail as it is stored, and a reader decodes it on use:
`MessageDetail.of(item.detail).run`. A feature declares its own subclass in its own folder.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NewType, Self, TypeVar, cast

from ..models.chat import Wire

StoredDetail = NewType("StoredDetail", object)
"""The column's JSON. Only `Detail.of` looks inside."""

T = TypeVar("T")


def always_stored(default: T) -> T:
    """A field that is stored even when it is empty. The default is for a row that lacks it."""
    return field(default=default, metadata={"always": True})


@dataclass(frozen=True, kw_only=True)
class Detail:
    """What an item of any kind may hold.

    A field's name is its stored key, and its value is JSON. Its default is empty and grants
    nothing, since an old row may lack the key. An empty field is not stored, unless its default
    is None and it is something else, such as `[]`.
    """

    past: bool = False
    """Whether it has ended or, for a source, all of its facts have."""
    until: str | None = None
    """When a fact ended, in ISO 8601."""
    known_as: int | None = None
    """The id to show in place of its own, if it words something that began as another item."""
    unknown: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The stored keys that this class has no field for. They are written back as they came."""

    @classmethod
    def of(cls, stored: StoredDetail | None) -> Self:
        known, unknown = {}, {}
        if isinstance(stored, dict):
            for key, value in stored.items():
                if key == "unknown" or key not in cls.__dataclass_fields__:
                    unknown[key] = value
                elif value is not None:
                    known[key] = value
        return cls(**known, unknown=unknown)

    def stored(self) -> StoredDetail | None:
        return cast(StoredDetail, {**self.unknown, **self.known()}) or None

    def replacing(self, stored: StoredDetail | None) -> Self:
        """This detail, to store in place of an earlier one, whose unknown keys it keeps."""
        return replace(self, unknown={**self.of(stored).unknown, **self.unknown})

    def known(self) -> dict[str, Any]:
        """The fields that are stored, by name."""
        found = {}
        for each in fields(self):
            value = getattr(self, each.name)
            is_set = value is not None if each.default is None else bool(value)
            if each.name != "unknown" and (is_set or each.metadata.get("always")):
                found[each.name] = value
        return found


@dataclass(frozen=True, kw_only=True)
class MessageDetail(Detail):
    """Of a `message`."""

    run: int | None = None
    """The run in which the agent said it."""
    channel: str = ""
    """Where a message of the agent's is meant to be shown."""
    files: Sequence[str] = ()
    quiet: bool = False
    """Whether a chat is to deliver it without a sound."""
    rounds: Sequence[Wire] = ()
    """The tool calls behind a reply, as later prompts show them."""
    tool_tokens: int = 0
    """The size of `rounds`."""
    results: Sequence[int] = ()
    """The ids of those calls' results."""
    enclosed: Sequence[int] = ()
    """The ids of what was forwarded or attached with it."""
    task: bool = False
    """Whether it is a task's orders, which stay in the prompt whatever their origin."""
    forwarded_by: str | None = None
    reruns: int | None = None
    """The message, still in another thread, whose turn this one runs again in a fork."""


@dataclass(frozen=True, kw_only=True)
class Citation(Detail):
    """Where a `document` is from, and so a `fact` that was found in it."""

    file: str | None = None
    page: int | None = None
    link: str | None = None


@dataclass(frozen=True, kw_only=True)
class FactDetail(Citation):
    """Of a `fact`."""

    about: str | None = None
    """The date of the event that it tells of: YYYY-MM-DD, YYYY-MM or YYYY."""
    pin: str = ""
    """The topic under which extraction would have it in every prompt."""


@dataclass(frozen=True, kw_only=True)
class DocumentDetail(Citation):
    """Of a `document`: a passage, or the description of an image or of a program's value."""

    kept: str | None = None
    """The name of the image's file among the attachments."""
    image: str | None = None
    """The same, if the main model is to be shown the image itself."""
    value: Mapping[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class PortraitDetail(Detail):
    """Of an `entity`."""

    entity: str | None = None
    """Its public id, such as `e12`."""


@dataclass(frozen=True, kw_only=True)
class ToolCallDetail(Detail):
    """Of a `tool_call`."""

    rounds: Sequence[Wire] = ()
    """The model's answer, alone."""


@dataclass(frozen=True, kw_only=True)
class ToolResultDetail(Detail):
    """Of a `tool_result`: what the call left for the turn."""

    raw: bool = False
    """Whether the text is straight from outside, and so is quoted line by line."""
    addresses: Sequence[str] = ()
    """Those that a search engine gave, which may be fetched unasked."""
    shares_request: bool = False
    """Whether the web reader was shown the owner's request."""
    chars: int = 0
    """How much of it a prompt may show, if its tool sets a limit."""
    files: Sequence[str] = ()
    """To send with the reply."""
    personalities: Sequence[str] | None = None
    """All that are loaded after the call, if it changed them."""
