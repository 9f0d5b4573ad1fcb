"""Errors whose message is one line for the user, naming the cause and the remedy."""


class DetectorError(Exception):
    """Base of every error that commands and the node show without a traceback."""


class InputError(DetectorError, ValueError):
    """A file, frame or setting cannot be used."""


class BackendError(DetectorError, RuntimeError):
    """An inference runtime is missing, or failed."""
