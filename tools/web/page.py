"""Fetches a page and finds its text."""

from ...config.errors import InputError
from ...config.sections import SearchSettings
from ...memory.reading.reader import aread_document, is_binary_document
from ...models.subprocess_worker import SubprocessWorker
from .addresses import AddressFilter
from .download import Download, download

PAGE_CHARS = 500_000
READING_SECONDS = 40

_HTML = ("text/html", "application/xhtml+xml")
# With less than this, a page is a list or a form and no article, and all of its text is wanted.
_ARTICLE_CHARS = 200


# One child process for all agents. It keeps nothing of a page.
_parser = SubprocessWorker()


async def fetch_text(settings: SearchSettings, url: str) -> str:
    url = url.strip() if "://" in url else f"https://{url.strip()}"
    page = await download(url, AddressFilter(settings.private_networks))
    if page.status >= 300:
        raise InputError(f"The site answered {page.status}.")
    if is_binary_document(page.body):
        content = await aread_document("", page.body, seconds=READING_SECONDS)
        left_out = f"[Left out: {content.omissions}.]\n" if content.left_out else ""
        text = left_out + _shortened(content.text)
    else:
        text = await _parser.call(readable, page, seconds=READING_SECONDS)
    return text if page.url.rstrip("/") == url.rstrip("/") else f"From {page.url}\n{text}"


def readable(page: Download) -> str:
    """The text of a page. It is called in a process of its own."""
    text = _text_of(page).strip()
    if not text:
        raise InputError("The page has no text. It may need a browser to run its scripts.")
    return _shortened(text)


def _shortened(text: str) -> str:
    return text if len(text) <= PAGE_CHARS else f"{text[:PAGE_CHARS]}\n[The rest was cut off.]"


def _text_of(page: Download) -> str:
    from bs4 import UnicodeDammit

    is_html = page.media_type in _HTML
    stated = [page.charset] if page.charset else []
    text = UnicodeDammit(page.body, stated, is_html=is_html).unicode_markup or ""
    if "\0" in text[:4096] or page.media_type.startswith(("image/", "audio/", "video/")):
        raise InputError(f"That is not text, but {page.media_type[:60]}.")
    return _article(text, page.url) if is_html else text


def _article(html: str, url: str) -> str:
    import trafilatura

    tree = trafilatura.load_html(html)
    if tree is None:  # A fragment, which it does not take for a page.
        tree = trafilatura.load_html(f"<html><body>{html}</body></html>")
    if tree is None:
        return ""
    title = " ".join((tree.findtext(".//title") or "").split())
    tree.make_links_absolute(url, handle_failures="discard")
    options = {"output_format": "markdown", "include_links": True, "favor_recall": True}
    text = trafilatura.extract(tree, url, **options) or ""  # pyright: ignore[reportArgumentType]
    if len(text) < _ARTICLE_CHARS:
        text = max(text, trafilatura.html2txt(tree), key=len)
    return f"{title}\n\n{text}" if text and title not in text[:300] else text
