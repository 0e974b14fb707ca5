"""The exceptions that stancekit raises. Each message is one line that says what to do next."""

from importlib.util import find_spec


class StancekitError(Exception):
    """The job could not be done. The command line exits with status 1."""


class InputError(StancekitError, ValueError):
    """A file, column, option or value is wrong. The command line exits with status 2."""


class ModelError(StancekitError):
    """A model could not be downloaded, opened or trusted."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse with the install command when one of an extra's modules is missing."""
    for module in modules:
        if find_spec(module) is None:
            raise InputError(
                f"{purpose} needs {module}, which is not installed. "
                f"Run pip install '.[{extra}]' in the stancekit checkout."
            )
