"""Token estimates that need no provider's tokenizer, and so no download."""


def count_tokens(text: str) -> int:
    """About four ASCII characters, two Cyrillic letters or one CJK character a token."""
    extra_bytes = len(text.encode("utf-8", "replace")) - len(text)
    return (len(text) + extra_bytes * 5 // 4 + 3) // 4


def head_within(text: str, tokens: int) -> str:
    """The longest start of `text` that is estimated at `tokens` or fewer."""
    text = text[: tokens * 4]
    while (size := count_tokens(text)) > tokens:
        text = text[: len(text) * tokens // size]
    return text


def tail_within(text: str, tokens: int) -> str:
    """The end of the text, as much as fits."""
    return head_within(text[::-1], tokens)[::-1]
