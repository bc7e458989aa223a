"""The grader for a run that names none."""

from __future__ import annotations

import os
import shutil

DEFAULT_MODEL = "deepseek-r1:8b"
INSTALL_PAGE = "https://ollama.com/download"


def default_spec() -> tuple[str, str]:
    """The grader's spec, and a notice that explains the choice."""
    spec = f"ollama:{DEFAULT_MODEL}"
    if os.environ.get("OLLAMA_HOST", "").strip():
        reason = "OLLAMA_HOST is set"
    elif shutil.which("ollama"):
        reason = "Ollama is installed"
    else:
        return "builtin", (
            "Grading with builtin, a small classifier, since Ollama is not installed.\n"
            f"For the LLM grader ({DEFAULT_MODEL}), install Ollama from {INSTALL_PAGE} and run this again."
        )
    return spec, f"Grading with {spec}, since {reason}. For a quick first look, use --grader builtin."
