"""Signs a Telegram user account in and out, and tries it. These block."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from telethon import errors, functions, utils

from ...config.accounts import AccountSignIn
from ...config.channels import TelegramAccountSettings
from ...config.errors import EverthreadError, InputError, SettingsError
from ...config.paths import Home
from ...tools.telegram_account import AccountClient, save_session, saved_session, session_file
from .following import find_chat

T = TypeVar("T")

_END_IT = "End the session “Everthread” in Telegram, under Settings, Devices."


def try_account(home: Home, settings: TelegramAccountSettings) -> str:
    async def look() -> str:
        async with AccountClient.signed_in(home, settings).online() as client:
            said = f"Signed in as {utils.get_display_name(await client.own_user())}"
            if settings.whose == "agent":
                return f"{said}, the agent's own account"
            dialogs = await client.get_dialogs() if settings.follow else []
            found = [find_chat(dialogs, each).name for each in settings.follow]
            return f"{said}, following {', '.join(found) or 'no chat'}"

    return _run(look())


def begin_sign_in(home: Home, settings: TelegramAccountSettings) -> AccountSignIn | None:
    """Have Telegram send a code, unless the saved session still works."""
    if home.parent:
        raise SettingsError("Only the main agent has the Telegram account.")
    phone = settings.phone or ""

    async def is_signed_in() -> bool:
        with suppress(SettingsError):
            async with AccountClient.signed_in(home, settings).online() as client:
                return bool(await client.own_user())
        return False

    async def ask() -> tuple[str, str]:
        async with AccountClient(home, settings, "").online() as client:
            sent: Any = await client.send_code_request(phone)
            return client.session.save(), sent.phone_code_hash

    async def answer(code: str) -> dict[str, None]:
        if not (digits := "".join(filter(str.isdecimal, code))):
            raise InputError("The code is a number, which Telegram has sent to the account.")
        async with AccountClient(home, settings, session).online() as client:
            try:
                await client.sign_in(phone, digits, phone_code_hash=code_hash)
            except errors.SessionPasswordNeededError:
                if not settings.password:
                    raise InputError(
                        "It has a two-step password. Start again, with that."
                    ) from None
                await client.sign_in(password=settings.password.get_secret_value())
        save_session(home, settings, session)
        return {"password": None}

    if _run(is_signed_in()):
        if settings.password:
            raise InputError("The account is signed in already, so leave the password empty.")
        return None
    if session_file(home).exists() and not saved_session(home, settings):
        raise InputError("Another number is signed in. Disconnect that first.")
    session, code_hash = _run(ask())
    asks = f"The code that Telegram has sent to {phone}:"
    return AccountSignIn(None, lambda code: _run(answer(code)), asks)


def sign_out(home: Home, settings: TelegramAccountSettings) -> str:
    async def end() -> None:
        async with AccountClient.signed_in(home, settings).online() as client:
            await client(functions.auth.LogOutRequest())

    if not session_file(home).exists():
        return ""
    try:
        _run(end())
    except EverthreadError:
        return _END_IT
    finally:
        session_file(home).unlink()
    return ""


def _run(work: Coroutine[Any, Any, T]) -> T:
    """In a thread of its own, since the caller's may have an event loop, as a notebook's has."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, work).result()
