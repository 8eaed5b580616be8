"""The failures that users are expected to meet. Each prints as one line, never as a traceback."""


class DenoiseError(Exception):
    """Something could not be done. The message names the file, the cause and the remedy."""


class UsageError(DenoiseError, ValueError):
    """The options are wrong, so nothing was started."""
