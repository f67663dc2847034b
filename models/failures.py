"""Sorts a provider's errors by kind, and words each as who refused, why, and what to do.

A kind is told by the HTTP status and the body's codes. Its wording is only passed on.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import httpx2
from langchain_core import exceptions as langchain_errors

from ..config.errors import (
    ContextOverflowError,
    ModelError,
    ModelNotFound,
    OutOfCredit,
    ReplyWithheld,
    RequestRefused,
    one_line,
)
from ..config.models import Endpoint
from .chat import ModelTimeout, TransientModelError
from .providers import OTHER, provider_of, url_of

_BAD_KEY = {"API_KEY_INVALID", "invalid_api_key", "authentication_error"}
_NO_CREDIT = {"insufficient_quota", "billing_error", "billing_hard_limit_reached"}
_TOO_LONG = {"context_length_exceeded", "exceed_context_size_error", "request_too_large"}
_FILTERED = {"content_filter", "content_policy_violation", "invalid_prompt"}
_TIMEOUTS = (TimeoutError, httpx.ReadTimeout, httpx2.ReadTimeout)
_UNREACHABLE = tuple(
    kind for h in (httpx, httpx2) for kind in (h.ConnectError, h.ConnectTimeout, h.ProxyError)
)


@dataclass(frozen=True)
class _Refusal:
    """What an error response holds, whichever SDK raised it."""

    status: int | None
    message: str
    codes: set[str]
    retry_after: float | None


def server_name(endpoint: Endpoint) -> str:
    """How messages name the server: never with a password that its address holds."""
    provider, url = provider_of(endpoint), re.sub(r"//[^/]*@", "//", url_of(endpoint))
    if not url or (provider.needs_key and url == provider.base_url):
        return provider.title
    return url if provider is OTHER else f"{provider.title} ({url})"


def explain(error: Exception, endpoint: Endpoint, who: str, timeout: float) -> ModelError:
    """`error` as one of ours. `who` names the model or its server."""
    causes = [*_causes(error)]
    if any(isinstance(each, _UNREACHABLE) for each in causes):
        return TransientModelError(
            f"{who} cannot be reached.",
            "Check the address and the network, and that the server is running.",
        )
    if any(isinstance(each, _TIMEOUTS) for each in causes):
        return ModelTimeout(
            f"{who} did not answer within {timeout:g} seconds.",
            "If it is just slow, raise model.timeout_seconds.",
        )
    refusal = _refusal_in(causes)
    status, codes = refusal.status, refusal.codes
    said = one_line(_without_secrets(refusal.message, endpoint), 240).rstrip(".")
    why = f"({status}: {said})" if status else f"({said})"
    if status == 401 or codes & _BAD_KEY:
        return ModelError(f"{who} refused the API key {why}.", "Run `everthread setup`.")
    if status == 402 or codes & _NO_CREDIT:
        return OutOfCredit(f"{who} needs more credit {why}.", "Add some with the provider.")
    if status == 429:
        wait = f"in {_duration(refusal.retry_after)}" if refusal.retry_after else "later"
        cause = f"{who} is limiting requests {why}."
        return TransientModelError(cause, f"Try again {wait}.", retry_after=refusal.retry_after)
    if codes & _FILTERED:
        return ReplyWithheld(f"{who} filtered the request {why}.", "Put it in other words.")
    if status == 403:
        return ModelError(f"{who} does not allow this {why}.", "Check the key's rights and region.")
    if (
        status == 413
        or codes & _TOO_LONG
        or any(isinstance(each, langchain_errors.ContextOverflowError) for each in causes)
    ):
        return ContextOverflowError(
            f"{who} has a smaller context than this request {why}.", "Set model.context_tokens."
        )
    if status in (404, 405, 410):
        return ModelNotFound(
            f"{who} was not found {why}.", "Run `everthread setup` to choose again."
        )
    if status is None:
        return TransientModelError(f"{who} broke off its reply {why}.", "Try again.")
    if status < 400:
        return RequestRefused(f"{who} redirects to another host.", "Set model.base_url to that.")
    if status >= 500 or status in (408, 409):
        return TransientModelError(
            f"{who} failed {why}.", "Try again later.", retry_after=refusal.retry_after
        )
    return RequestRefused(
        f"{who} refused the request {why}.", "`everthread doctor` checks the model."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _refusal_in(causes: list[BaseException]) -> _Refusal:
    """The error response. SDKs keep it and its body under different names, or only in a cause."""
    for error in causes:
        response: Any = getattr(error, "response", None)
        bodies = (getattr(error, name, None) for name in ("body", "details", "error"))
        body = next(filter(None, bodies), None)
        if body is None and isinstance(error, httpx.HTTPStatusError):
            body = error.response.text
        if response is None and body is None:
            continue
        fields = _error_object(body)
        given = fields.get("details")
        details = [d for d in given if isinstance(d, Mapping)] if isinstance(given, list) else []
        codes = [fields.get("code"), fields.get("type"), *(d.get("reason") for d in details)]
        # An error in the middle of a stream comes with the stream's 200.
        statuses = (getattr(response, "status_code", None), fields.get("code"))
        return _Refusal(
            next((s for s in statuses if isinstance(s, int) and 300 <= s < 600), None),
            str(fields.get("message") or fields.get("detail") or "no reason given"),
            {each for each in codes if isinstance(each, str)},
            _delay(getattr(response, "headers", {}), details),
        )
    return _Refusal(None, one_line(causes[-1]), set(), None)


def _error_object(body: Any) -> Mapping[str, Any]:
    """The innermost error. Servers wrap it in lists, objects and even JSON text."""
    if isinstance(body, str):
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(body), dict | list):
                return _error_object(parsed)
        return {"message": re.sub(r"<[^>]*>", " ", body) if body.startswith("<") else body}
    if isinstance(body, list) and body:
        return _error_object(body[0])
    if not isinstance(body, Mapping):
        return {}
    metadata = body.get("metadata")  # OpenRouter keeps the cause there.
    inner = body.get("error") or (isinstance(metadata, Mapping) and metadata.get("raw"))
    return {**body, **_error_object(inner)} if inner else body


def _delay(headers: Mapping[str, str], details: list[Mapping[str, Any]]) -> float | None:
    """The seconds that the provider asks us to wait, in any of the four ways to say it."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    with suppress(StopIteration, ValueError):
        return float(next(str(d["retryDelay"]) for d in details if "retryDelay" in d).rstrip("s"))
    return None


def _duration(seconds: float) -> str:
    return f"{max(seconds, 2):.0f} seconds" if seconds < 120 else f"{seconds / 60:.0f} minutes"


def _without_secrets(text: str, endpoint: Endpoint) -> str:
    for secret in (endpoint.key, *endpoint.plain_headers.values()):
        if len(secret) > 6:
            text = text.replace(secret, "…")
    return text
