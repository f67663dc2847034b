"""`everthread service`: start at login, and again after a crash."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..config.errors import InputError
from .command import Commands, CurrentHome
from .output import Report
from .serve import DEFAULT_HOST, DEFAULT_PORT, HostOption, PortOption, serve

if TYPE_CHECKING:
    from .installation.managers import ServiceManager
    from .installation.service import Service

app = Commands()
service = app.group("service", "Start Everthread at login, and again after a crash.")

_LOG_BYTES = 5_000_000


@service.command()
def status() -> Report:
    """Say whether the service is installed, and whether it answers."""
    from .installation.managers import this_systems_manager
    from .installation.service import Service

    manager, saved = this_systems_manager(), Service.saved()
    if not manager.is_installed():
        return {"installed": False}, "No service is installed. Run `everthread service install`."
    found = {"installed": True, "file": manager.file, "on": manager.is_on()}
    lines = ["The service is on." if found["on"] else "The service is installed, but stopped."]
    if saved:
        found |= {"home": saved.home, "address": _address(saved), "answers": _answers(saved)}
        verb = "answers" if found["answers"] else "does not answer"
        lines += [f"It {verb} at {_address(saved)}.", f"Its home is {saved.home}."]
    return found, "\n".join([*lines, _where_the_log_is(manager)])


@service.command()
def install(
    home: CurrentHome, host: HostOption = DEFAULT_HOST, port: PortOption = DEFAULT_PORT
) -> Report:
    """Run `serve` now and at each login. Run it again to change the options."""
    from ..config.loading import load_settings
    from ..config.members import require_owner
    from ..ui.listening import listen
    from .installation.managers import this_systems_manager
    from .installation.service import Service, only_in_shell, variables_file

    require_owner(home, "install the service")
    if home.parent or not port:
        raise InputError("The service runs your first agent, on a fixed port.")
    load_settings(home)
    manager, chosen = this_systems_manager(), Service.of_this_shell(home, host, port)
    definition = manager.definition(chosen)
    manager.require_usable()
    was_on = manager.is_installed() and manager.is_on()
    manager.turn_off()
    try:
        listen(host, port).close()  # Or it would fail every few seconds, unseen.
    except BaseException:
        if was_on:
            manager.turn_on()
        raise
    chosen.save()
    manager.write(definition)
    if manager.log:
        _make_private(manager.log)
    manager.register()
    manager.turn_on()
    lines = [f"Everthread is starting at {_address(chosen)}, and will at each login."]
    lines += [_where_the_log_is(manager), manager.advice]
    if lacking := only_in_shell(home):
        lines += [
            f"These are set in this shell, and the service lacks them: {', '.join(lacking)}.",
            "Store them with `everthread config set`, or as NAME=value lines in "
            f"{variables_file()}. Then run this command again.",
        ]
    found = {"file": manager.file, "address": _address(chosen), "only_in_shell": lacking}
    return found, "\n".join(filter(None, lines))


@service.command()
def uninstall() -> Report:
    """Stop the service, and no longer start it. Your data stays."""
    from .installation.managers import this_systems_manager
    from .installation.service import choices_file

    manager = this_systems_manager()
    if was_installed := manager.is_installed():
        manager.remove()
    choices_file().unlink(missing_ok=True)
    text = "The service is removed. Your data stays." if was_installed else "There is no service."
    return {"removed": was_installed}, text


@service.command(hidden=True)
def run(
    home: CurrentHome, host: HostOption = DEFAULT_HOST, port: PortOption = DEFAULT_PORT
) -> None:
    """`serve`, with the service's variables and its log."""
    from .installation.managers import this_systems_manager
    from .installation.service import enter_environment

    if log := this_systems_manager().log:
        _make_private(log)
        if log.stat().st_size > _LOG_BYTES:
            log.write_bytes(log.read_bytes()[-_LOG_BYTES // 10 :])
        sys.stdout = sys.stderr = log.open("a", buffering=1, encoding="utf-8", errors="replace")
    enter_environment()
    serve(home, host, port)


def _make_private(log: Path) -> None:
    """The sign-in link is written there."""
    log.parent.mkdir(parents=True, exist_ok=True)
    log.touch(0o600)
    log.chmod(0o600)


def _where_the_log_is(manager: "ServiceManager") -> str:
    return f"The sign-in link is in its log: {manager.log or 'journalctl --user --unit everthread'}"


def _address(chosen: "Service") -> str:
    from ..ui.listening import local_address

    return f"http://{local_address((chosen.host, chosen.port))}"


def _answers(chosen: "Service") -> bool:
    import httpx

    try:
        return httpx.get(f"{_address(chosen)}/healthz", trust_env=False).is_success
    except httpx.HTTPError:
        return False
