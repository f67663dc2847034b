"""The running companion: its connection, its senses, and the window that shows what is on."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from filelock import FileLock, Timeout
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from ....config.companion import Ability
from ....config.errors import EverthreadError, InputError, SettingsError, one_line
from ..protocol import FROM_SERVER, MESSAGE_BYTES, REVOKED, DesktopRequest, DesktopStatus
from .display import DesktopScreen
from .hands import Hands
from .hearing import Ears, SoundSource
from .screen import LOOK_SECONDS, ScreenReader
from .spool import CaptureSpool
from .switches import DesktopSettings, Switches, is_local, require_display, socket_address

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_REDIAL_SECONDS = 5
_NOT_ACCEPTED = (
    "The server does not accept this companion's token. "
    "Make one there with `everthread companion token NAME`, and connect again."
)


def dial(settings: DesktopSettings) -> ClientConnection:
    return connect(
        socket_address(settings.url),
        additional_headers={"Authorization": f"Bearer {settings.token}"},
        proxy=None if is_local(settings.url) else True,
        max_size=MESSAGE_BYTES,
    )


def check_connection(settings: DesktopSettings) -> None:
    """Raise the reason why this address and token do not work, if there is one."""
    try:
        with dial(settings) as socket, suppress(TimeoutError):
            socket.recv(1)
    except (OSError, WebSocketException, ValueError) as error:
        if _is_revoked(error):
            raise InputError(_NOT_ACCEPTED) from None
        raise InputError(f"{settings.url} cannot be reached: {one_line(error)}") from None


class DesktopCompanion:
    """Works in threads of its own between `start` and `stop`."""

    def __init__(self, switches: Switches, display: DesktopScreen) -> None:
        self._switches, self._spool = switches, CaptureSpool(switches.spool)
        self._screen, self._ears = ScreenReader(display), Ears(switches.now)
        self._hands = Hands(switches, display)
        self.closing, self.is_connected = self._hands.closing, False
        self.failure: EverthreadError | None = None
        self.troubles: dict[Ability, str] = {}
        self._threads = [
            threading.Thread(target=self._guarded, args=(work,), daemon=True)
            for work in (
                self._stay_connected,
                partial(self._sense, "screen", self._look),
                partial(self._sense, "microphone", partial(self._listen, "microphone")),
                partial(self._sense, "meeting", partial(self._listen, "meeting")),
            )
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self.closing.set()
        for thread in self._threads:
            thread.join(_REDIAL_SECONDS)

    def summary(self) -> str:
        settings = self._switches.now()
        on = ", ".join(settings.abilities) or "nothing"
        lines = ["Paused" if settings.paused else f"On: {on}"]
        if not self.is_connected:
            lines.append("Offline. Captures wait here.")
        return "\n".join([*lines, *(f"{x}: {why}" for x, why in [*self.troubles.items()])])

    def _guarded(self, work: Callable[[], None]) -> None:
        """One part never goes on without the others."""
        try:
            work()
        except EverthreadError as error:
            self.failure = error
        finally:
            self.closing.set()

    def _sense(self, ability: Ability, work: Callable[[], None]) -> None:
        while not self.closing.wait(LOOK_SECONDS):
            try:
                self.troubles.pop(ability, None)
                if self._switches.now().allows(ability):
                    work()
            except Exception as error:  # noqa: BLE001  A window closed, or a device was unplugged.
                self.troubles[ability] = one_line(error)[:80]
                log.debug("%s: %s", ability, one_line(error))

    def _look(self) -> None:
        capture = self._screen.look(self._switches.now())
        if capture and self._switches.now().allows("screen"):
            self._spool.add(capture)

    def _listen(self, source: SoundSource) -> None:
        for capture in self._ears.listen(source, self.closing.is_set):
            self._spool.add(capture)

    def _stay_connected(self) -> None:
        while not self.closing.is_set():
            try:
                with dial(dialled := self._switches.now()) as socket:
                    self.is_connected = True
                    self._converse(socket, dialled)
            except (OSError, WebSocketException, ValueError) as error:
                if _is_revoked(error):
                    raise SettingsError(_NOT_ACCEPTED) from None
                log.debug("No connection: %s", one_line(error))
            self.is_connected = False
            self.closing.wait(_REDIAL_SECONDS)

    def _converse(self, socket: ClientConnection, dialled: DesktopSettings) -> None:
        told, is_waiting = None, False
        while not self.closing.is_set():
            settings = self._switches.now()
            if (settings.url, settings.token) != (dialled.url, dialled.token):
                return  # What is captured from now on may be another person's.
            status = DesktopStatus(
                abilities=settings.abilities,
                paused=settings.paused,
                is_behind=self._spool.is_behind(),
            )
            if status != told:
                socket.send((told := status).model_dump_json())
            if not (is_waiting or settings.paused) and (capture := self._spool.next()):
                socket.send(capture.model_dump_json())
                is_waiting = True
            try:
                message = FROM_SERVER.validate_json(socket.recv(_TICK_SECONDS))
            except TimeoutError:
                continue
            if isinstance(message, DesktopRequest):
                threading.Thread(target=self._answer, args=(socket, message)).start()
            else:
                self._spool.settle(message)
                is_waiting = False

    def _answer(self, socket: ClientConnection, request: DesktopRequest) -> None:
        receipt = self._hands.carry_out(request)
        log.info("Request %s, %s: %s.", request.id[:8], request.action.do, receipt.outcome)
        with suppress(ConnectionClosed):
            socket.send(receipt.model_dump_json())


def run_companion(switches: Switches) -> None:
    """Run until the indicator is closed. It never runs without one."""
    if not switches.now().token:
        raise SettingsError("Run `everthread companion connect URL` first.")
    require_display()
    os.environ.setdefault("OMP_THREAD_LIMIT", "1")  # Tesseract would take every core.
    try:
        from .indicator import Indicator

        indicator, display = Indicator(switches), DesktopScreen()
    except ImportError as error:
        raise SettingsError(
            f"The companion needs Tk and the extra `companion`: {one_line(error)}. "
            "See docs/reference/companion.md."
        ) from None
    companion = DesktopCompanion(switches, display)
    try:
        with FileLock(switches.folder / "running.lock", timeout=0):
            companion.start()
            log.info("The companion runs until you close its window, or press Ctrl-C.")
            if not switches.now().abilities:
                log.info("Nothing is on yet. Try `everthread companion on screen`.")
            try:
                indicator.show(companion.summary, companion.closing)
            finally:
                companion.stop()
    except Timeout:
        raise InputError("A companion is running here already.") from None
    if companion.failure:
        raise companion.failure


def _is_revoked(error: Exception) -> bool:
    return isinstance(error, ConnectionClosed) and bool(error.rcvd and error.rcvd.code == REVOKED)
