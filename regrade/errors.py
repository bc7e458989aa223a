"""The one error that users see."""

RESUME = "Verdicts so far are saved, and the same command resumes."


class RegradeError(Exception):
    """A problem that the user can fix. The message names the cause and the next step."""
