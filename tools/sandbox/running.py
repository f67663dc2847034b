"""The tool that runs commands."""

from ...config.errors import InputError
from ...config.sandbox import SandboxSettings
from ..tool import Arguments, Risk, Tool, ToolContext
from .sandbox import Sandbox

FAMILY = "sandbox"


def risk_under(settings: SandboxSettings) -> Risk:
    """Of anything that runs code, or writes a file that an app or a server may run."""
    return "outward" if settings.network or settings.writable else "contained"


def exec_tool(sandbox: Sandbox) -> Tool:
    async def sandbox_exec(
        context: ToolContext, command: str, background: bool = False, network: bool = False
    ) -> str:
        """Run a shell command in your sandbox, in /workspace. Files and packages persist.
        Servers need `background`. `network` asks the owner to allow it for this command."""
        if not background:
            return (await sandbox.shell(command, network=network)).text or "[No output.]"
        if network and not sandbox.settings.network:
            raise InputError("A background process has the network only if the owner turns it on.")
        pid, log = await sandbox.background(command)
        return f"Started process {pid}. Its output goes to {log}. `kill -9 {pid}` stops it."

    def risk(arguments: Arguments) -> Risk:
        return "outward" if arguments.get("network") else risk_under(sandbox.settings)

    return Tool.of(sandbox_exec, risk=risk, family=FAMILY, repeatable=True)
