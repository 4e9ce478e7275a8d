"""The error that users are meant to read."""


class CotstatesError(ValueError):
    """Bad input or settings. The message names the cause, so the command shows no traceback."""


def require(condition: object, message: str) -> None:
    """Raise `CotstatesError(message)` unless the condition holds."""
    if not condition:
        raise CotstatesError(message)
