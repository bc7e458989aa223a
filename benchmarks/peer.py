"""The peer that the speed benchmarks run beside: JailbreakEval, in an environment of its own.

Usage: python benchmarks/peer.py, to install it ahead of a benchmark.
"""

from __future__ import annotations

import subprocess
import sys
import venv
from pathlib import Path

PEER = "jailbreakeval==0.0.4"
# The peer requires torch, though no benchmark uses it. Where pip finds a CPU build, that is the smaller one.
REQUIREMENTS = (PEER, "torch==2.13.0")
ENVIRONMENT = Path(__file__).resolve().parent.parent / ".cache" / "peer"


def peer_python() -> Path:
    """The interpreter that can import `jailbreakeval`. The first call installs it, which takes minutes."""
    python, stamp = ENVIRONMENT / "bin" / "python", ENVIRONMENT / "installed"
    wanted = " ".join(REQUIREMENTS)
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {PEER} into {ENVIRONMENT}, once.", file=sys.stderr)
        venv.create(ENVIRONMENT, clear=True, with_pip=True, symlinks=True)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", *REQUIREMENTS], check=True, stdout=sys.stderr
        )
        stamp.write_text(wanted)
    return python


if __name__ == "__main__":
    print(peer_python())
