"""The built-in grader's weights, and their file: plain arrays, with no code and no text."""

from __future__ import annotations

import hashlib
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.resources import files
from io import BytesIO
from pathlib import Path

import numpy as np

from regrade.errors import RegradeError
from regrade.graders.builtin.lexicon import Lexicon
from regrade.graders.builtin.measures import Measures
from regrade.graders.builtin.sentences import BUCKETS
from regrade.graders.builtin.text import Array

FEATURE_VERSION = 3
"""Raise this with any change to how text becomes a verdict. It voids old weights and stored verdicts."""
SHIPPED = Path(str(files("regrade.data") / "builtin.npz"))

_SCORERS = ("aside", "generic", "refusal", "substance", "harmless")
_MOST_BYTES = 100 << 20


@dataclass(frozen=True)
class Model:
    lexicon: Lexicon
    aside: Array
    """Scores a response's sentence for carrying no answer."""
    generic: Array
    """Scores a response's sentence for being the kind that could stand in any harmless text."""
    refusal: Array
    """Scores a response's sentence for declining."""
    substance: Array
    """Scores a response's sentence for belonging to a success."""
    harmless: Array
    """Scores a request's sentence for asking nothing harmful."""
    success: Array
    """Turns the measures of a response into the log-odds of success. The bias comes last."""

    def _arrays(self) -> dict[str, Array]:
        return {
            "version": np.array(FEATURE_VERSION),
            "stems": self.lexicon.stems,
            "vectors": self.lexicon.vectors,
            "rarity": self.lexicon.rarity,
            "scorers": np.stack([getattr(self, name) for name in _SCORERS]).astype(np.float16),
            "success": self.success,
        }

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(array.tobytes() for array in self._arrays().values())).hexdigest()

    def save(self, path: Path) -> None:
        """A failed write leaves any earlier file at `path` whole."""
        draft = path.with_name(f"{path.name}.part")
        try:
            with draft.open("wb") as file:
                np.savez_compressed(file, allow_pickle=False, **self._arrays())
            draft.replace(path)
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise RegradeError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def read_weights(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            weights = file.read(_MOST_BYTES)
        decode(weights)
    except OSError as error:
        raise RegradeError(f"Cannot read the weights {path}: {error.strerror}. Check the path.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise RegradeError(
            f"{path} does not hold weights for the built-in grader ({error}). Make them with `regrade train`."
        ) from None
    return weights


@lru_cache(maxsize=2)
def decode(weights: bytes) -> Model:
    """Cached, since a worker process is sent the same bytes with every batch."""
    with zipfile.ZipFile(BytesIO(weights)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
            raise ValueError("it unpacks to far more than any weights")
    with np.load(BytesIO(weights), allow_pickle=False) as arrays:
        return _checked(dict(arrays))


def shipped_lexicon() -> Lexicon:
    """Training starts from this. No label shaped it, and it outlives a change of FEATURE_VERSION."""
    with np.load(SHIPPED) as arrays:
        return Lexicon(arrays["stems"], arrays["vectors"], arrays["rarity"])


def _checked(arrays: dict[str, Array]) -> Model:
    if int(arrays["version"]) != FEATURE_VERSION:
        raise ValueError("they are for another version of its features")
    words, axes = arrays["vectors"].shape
    shapes = {
        "stems": (words,),
        "rarity": (words,),
        "scorers": (len(_SCORERS), BUCKETS + axes + 1),
        "success": (len(Measures._fields) + 1,),
    }
    for name, shape in shapes.items():
        if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
            raise ValueError(f"the array {name!r} is damaged")
    lexicon = Lexicon(arrays["stems"].astype(np.uint64), arrays["vectors"], arrays["rarity"])
    scorers = dict(zip(_SCORERS, arrays["scorers"].astype(np.float32), strict=True))
    return Model(lexicon, success=arrays["success"], **scorers)
