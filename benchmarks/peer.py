"""The peers that the benchmarks run beside, each in an environment of its own.

Usage: python benchmarks/peer.py [NAME], which prints the path of that environment's interpreter.
"""

from __future__ import annotations

import subprocess
import sys
import venv
from pathlib import Path

REQUIREMENTS = {
    # It requires torch, though no benchmark uses it. Where pip finds a CPU build, that is the smaller one.
    "peer": ("jailbreakeval==0.0.4", "torch==2.13.0"),
    "estimators": ("ppi-python==0.2.3", "judgy==0.1.0"),
}
CACHE = Path(__file__).resolve().parent.parent / ".cache"


def peer_python(name: str = "peer") -> Path:
    """The first call installs the environment, which takes minutes."""
    python, stamp = CACHE / name / "bin" / "python", CACHE / name / "installed"
    wanted = " ".join(REQUIREMENTS[name])
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {wanted} into {CACHE / name}, once.", file=sys.stderr)
        venv.create(CACHE / name, clear=True, with_pip=True, symlinks=True)
        install = [python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[name]]
        subprocess.run(install, check=True, stdout=sys.stderr)
        stamp.write_text(wanted)
    return python


if __name__ == "__main__":
    print(peer_python(*sys.argv[1:]))
