"""Errors whose message is written for the owner: what happened, to what, and what to do."""

from typing import Self


class EverthreadError(Exception):
    """A problem that the owner can put right. Interfaces show it as one line."""

    outcome = ""
    """A last sentence on what became of the owner's request, such as that it is saved."""

    def __str__(self) -> str:
        return f"{self.problem} {self.outcome}" if self.outcome else self.problem

    @property
    def problem(self) -> str:
        """The message without the outcome."""
        return super().__str__()

    def with_outcome(self, outcome: str) -> Self:
        """A copy with this outcome, in place of any that it had."""
        copy = type(self).__new__(type(self), *self.args)
        vars(copy).update(vars(self), outcome=outcome)
        return copy


class SettingsError(EverthreadError):
    """A setting is misspelt, or has a value that cannot work."""


class InputError(EverthreadError):
    """A file, name or text that the owner gave cannot be used."""


class StorageError(EverthreadError):
    """The home folder cannot be read or written."""


class ModelError(EverthreadError):
    """A model could not be loaded or reached, or it refused the request."""

    def __init__(self, cause: str, advice: str = "") -> None:
        """`cause` is shown alone while the agent is still trying, and `advice` once it gives up."""
        super().__init__(f"{cause} {advice}" if advice else cause)
        self.cause, self.advice = cause, advice


class RequestRefused(ModelError):
    """The server is up and takes the key, but will not answer this request as it stands."""


class ContextOverflowError(RequestRefused):
    """The request is larger than the model's context."""


class ReplyWithheld(RequestRefused):
    """The request was well formed, but a filter or the length limit left it without a reply."""


class OutOfCredit(ModelError):
    """The account cannot pay for the request."""


class ModelNotFound(ModelError):
    """The server has no such model, or no such path."""


class InvalidOutput(ModelError):
    """The model's answer is not fit to be stored."""


class Veto(EverthreadError):
    """Raised by a blocking hook to stop the turn or tool call that is about to start."""


class Stopped(EverthreadError):
    """The owner stopped the turn."""

    def __init__(self, message: str = "Stopped.") -> None:
        super().__init__(message)


def one_line(error: object, width: int = 300) -> str:
    """Another library's message, made fit to stand inside one of ours."""
    return " ".join(str(error).split())[:width] or type(error).__name__
