"""A warning that calls for no action."""


class Note(str):
    """The run keeps it among its warnings, and prints it only with `verbose`."""
