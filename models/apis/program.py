"""What Claude Code and Codex share: a maker's program that is run for one answer at a time.

The program is given the whole prompt and our tools' schemas, and is ended when the model has
answered. Tool calls come back unrun, as from any server, so policy and journal are the turn's own.
"""

import os
import time
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from langchain_core.messages import AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk

from ...config.errors import ModelError, OutOfCredit
from ...config.models import Endpoint
from ..catalog import is_on_this_machine
from ..chat import Answer, Delta, Request, Wire
from ..failures import server_name
from ..plan_accounts import PlanAccount, PlanAccounts
from ..remote import RemoteModel

COOL_DOWN_SECONDS = 1800
# Ours and the makers' own, which could carry a key elsewhere, bill one, or switch a feature on.
_WITHHELD = ("ANTHROPIC_", "CLAUDE", "CODEX_", "EVERTHREAD_", "OPENAI_", "OTEL_")

_account_folder = ContextVar[Path | None]("account_folder", default=None)


class ProgramError(Exception):
    """A failure that a program reports, with the `body` by which `explain` sorts it."""

    def __init__(self, message: str, status: int | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.body = {"message": message, "code": status, "type": code}


class QuotaSpent(OutOfCredit):
    """An account has used what its plan allows, until a time in seconds since the epoch."""

    def __init__(self, who: str, until: float | None = None) -> None:
        self.until = until if until and until > time.time() else time.time() + COOL_DOWN_SECONDS
        minutes = (self.until - time.time()) / 60
        wait = f"{max(minutes, 2):.0f} minutes" if minutes < 120 else f"{minutes / 60:.0f} hours"
        super().__init__(f"{who} has used up the plan's quota.", f"Try again in {wait}.")


class ProgramModel(RemoteModel):
    """A model behind its maker's program. A subclass gives `run`."""

    sign_in: str
    """The command with which the owner signs in."""
    folder_variable: str
    """The environment variable that names an account's folder."""

    def __init__(self, endpoint: Endpoint, name: str) -> None:
        super().__init__(endpoint, name)
        self._accounts = PlanAccounts(endpoint)

    @abstractmethod
    def run(
        self, system: str, messages: list[Wire], tools: Sequence[Wire], scratch: Path
    ) -> AsyncGenerator[AIMessageChunk]:
        """One answer's chunks. `scratch` is a private folder that is removed afterwards."""

    async def complete(self, request: Request, on_delta: Delta) -> Answer:
        """Ask with the account in use and, while quotas are spent, with the next."""
        if not (accounts := self._accounts.all()):
            return await super().complete(request, on_delta)
        for account in accounts:
            if account.is_resting:
                continue
            if account is not accounts[0]:
                self._accounts.use(account.name)
                spent = f"The account {accounts[0].name} has used up its quota."
                on_delta("notice", f"{spent} Going on with {account.name}.")
            try:
                return await self._complete_as(account, request, on_delta)
            except OutOfCredit as error:
                spent = error if isinstance(error, QuotaSpent) else QuotaSpent(self.who)
                self._accounts.rest(account.name, spent.until)
        soonest = min(each.rests_until for each in self._accounts.all())
        raise QuotaSpent(f"Every account of {server_name(self.endpoint)}", soonest)

    async def _complete_as(self, account: PlanAccount, request: Request, on_delta: Delta) -> Answer:
        token = _account_folder.set(account.folder)
        try:
            return await super().complete(request, on_delta)
        finally:
            _account_folder.reset(token)

    async def stream(self, request: Request, messages: list[Wire]) -> AsyncIterator[AIMessageChunk]:
        rules = [*takewhile(lambda each: each["role"] == "system", messages)]
        system = "\n\n".join(part["text"] for each in rules for part in parts_of(each))
        # Neither program has a way to show tools and forbid their use.
        tools = [each["function"] for each in request.tools if request.may_call_tools]
        with scratch_folder() as scratch:
            chunks = self.run(system, messages[len(rules) :], tools, Path(scratch))
            async with aclosing(chunks):
                async for chunk in chunks:
                    yield chunk

    async def close(self) -> None:
        """No program outlives its answer."""

    @property
    def account_folder(self) -> Path | None:
        """That of the account that is being asked, if the settings list any."""
        return _account_folder.get()

    def not_signed_in(self) -> ModelError:
        folder = self.account_folder
        command = f"{self.folder_variable}={folder} {self.sign_in}" if folder else self.sign_in
        return ModelError(
            f"{server_name(self.endpoint)} is not signed in.", f"Sign in with `{command}`."
        )


def scratch_folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="everthread-", ignore_cleanup_errors=True)


def program_environment(endpoint: Endpoint, *kept: str) -> dict[str, str]:
    """Blanks for what a program must not inherit. The SDKs can only add to the environment."""
    blanks = {name: "" for name in os.environ if name.startswith(_WITHHELD) and name not in kept}
    if is_on_this_machine(endpoint):
        return blanks | dict.fromkeys(("NO_PROXY", "no_proxy"), "localhost,127.0.0.1,::1")
    return blanks


def parts_of(message: Wire) -> list[Wire]:
    """A message's content as a list of parts, less any that are blank."""
    content = message["content"] or ""
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [each for each in parts if each["type"] != "text" or each["text"].strip()]


def text_chunk(text: str) -> AIMessageChunk:
    return AIMessageChunk(content=[{"type": "text", "text": text}])


def reasoning_chunk(text: str) -> AIMessageChunk:
    return AIMessageChunk(content=[{"type": "reasoning", "reasoning": text}])


def call_chunk(index: int, call_id: str | None, name: str | None, piece: str) -> AIMessageChunk:
    call = tool_call_chunk(name=name, args=piece, id=call_id, index=index)
    return AIMessageChunk(content=[], tool_call_chunks=[call])


def last_chunk(
    reason: str, inputs: int = 0, outputs: int = 0, cached: int = 0, written: int = 0
) -> AIMessageChunk:
    """Why the answer ended, and its tokens. `inputs` includes the cache's reads and writes."""
    return AIMessageChunk(
        content=[],
        response_metadata={"normalized_finish_reason": reason},
        usage_metadata={
            "input_tokens": inputs,
            "output_tokens": outputs,
            "total_tokens": inputs + outputs,
            "input_token_details": {"cache_read": cached, "cache_creation": written},
        },
    )
