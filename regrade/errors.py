"""The one error that users see."""


class RegradeError(Exception):
    """A problem that the user can fix. The message names the cause and the next step."""
