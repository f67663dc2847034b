"""Asks one model until it answers or should be given up, and tells the owner of every wait."""

import asyncio
import logging
import random
import time

from ..config.errors import ModelError, ReplyWithheld
from .chat import Answer, ChatModel, Delta, DeltaKind, ModelTimeout, Request, TransientModelError

log = logging.getLogger(__name__)

FIRST_WAIT_SECONDS = 0.5
FIRST_NOTICE_SECONDS = 30.0
_LONGEST_WAIT_SECONDS = 90


class RetryingModel:
    def __init__(self, model: ChatModel) -> None:
        self._model = model
        self._delayed_until, self._delay_reason = 0.0, ("", "")

    async def complete(self, request: Request, on_delta: Delta) -> Answer:
        """Ask, and ask again without images: any refusal may mean that the model is blind."""
        try:
            return await self._with_retries(request, on_delta)
        except ModelError as error:
            if request.needs_images or not request.images or isinstance(error, ModelTimeout):
                raise
        answer = await self._with_retries(request.without_images(), on_delta)
        on_delta("notice", f"{self._model.name} refused the image, and answered without seeing it.")
        return answer

    async def _with_retries(self, request: Request, on_delta: Delta) -> Answer:
        attempt = 0
        while True:
            await self._wait_out_delay()
            try:
                return await self._once(request, on_delta)
            except TransientModelError as error:
                if error.retry_after:
                    self._delayed_until = time.monotonic() + error.retry_after
                    self._delay_reason = (error.cause, error.advice)
                # Minutes have gone by already, so a time-out gets one more try at most.
                is_spent = attempt >= self._model.retries or (
                    attempt > 0 and isinstance(error, ModelTimeout)
                )
                backoff = FIRST_WAIT_SECONDS * 2**attempt * random.uniform(1, 1.25)
                wait = error.retry_after or backoff
                if is_spent or wait > _LONGEST_WAIT_SECONDS:
                    raise
                log.info("Trying %s again in %.0f s.", self._model.name, wait)
                on_delta("delay", f"{error.cause} Trying again in {wait:.0f} s.")
            await asyncio.sleep(wait)
            attempt += 1

    async def _wait_out_delay(self) -> None:
        """A provider's delay holds for every request, not only for the one that it answered."""
        if (left := self._delayed_until - time.monotonic()) > _LONGEST_WAIT_SECONDS:
            raise TransientModelError(*self._delay_reason, retry_after=left)
        if left > 0:
            await asyncio.sleep(left)

    async def _once(self, request: Request, on_delta: Delta) -> Answer:
        name, has_begun = self._model.name, False

        def relay(kind: DeltaKind, text: str) -> None:
            nonlocal has_begun
            has_begun = True
            silence.cancel()
            on_delta(kind, text)

        silence = asyncio.create_task(self._tell_of_silence(on_delta))
        try:
            answer = await self._model.complete(request, relay)
            if answer.text or answer.tool_calls:
                return answer
            if answer.truncated:
                raise ReplyWithheld(
                    f"{name} used its whole length on reasoning.",
                    "Raise model.max_tokens, or lower model.reasoning_effort.",
                )
            if request.may_be_empty:
                return answer
            raise TransientModelError(f"{name} gave an empty reply.", "Try again.")
        except ModelError as error:
            log.info("%s", error.cause, extra={"is_raised": True})
            if has_begun:
                on_delta("restart", str(error))
            raise
        finally:
            silence.cancel()

    async def _tell_of_silence(self, on_delta: Delta) -> None:
        waited, pause = 0.0, FIRST_NOTICE_SECONDS
        while True:
            await asyncio.sleep(pause)
            waited, pause = waited + pause, pause * 3
            on_delta("delay", f"Still waiting for {self._model.name}, after {waited:.0f} s.")
