"""The one error that users see."""

import shlex
import sys

RESUME = "Verdicts so far are saved, and the same command resumes."


class RegradeError(Exception):
    """A problem that the user can fix. The message names the cause and the next step."""


def missing_extra(needed_by: str, extra: str) -> RegradeError:
    # Only this interpreter's pip sees the installed regrade. Another would download a package of that name.
    install = shlex.join([sys.executable, "-m", "pip", "install", f"regrade[{extra}]"])
    return RegradeError(f"{needed_by} needs the {extra} extra. Run: {install}")
