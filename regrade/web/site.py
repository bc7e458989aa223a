"""The settings of a server, which shows one run to one labeller."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from flask import current_app

from regrade.errors import RegradeError
from regrade.keywords import Pack, load_pack
from regrade.spotcheck.review import Review
from regrade.store.database import open_database
from regrade.store.runs import Run, load_run


@dataclass(frozen=True)
class Site:
    db: Path
    run_id: int
    labeller: str
    pack: Pack | None
    """The keyword pack, for highlighting its matches."""
    draw_command: str


def pack_of(run: Run, path: str | None = None) -> Pack | None:
    """The keyword pack as the run applied it, or None if it is gone or has changed since."""
    if path:
        if (pack := load_pack(path)).digest != run.heuristic_digest:
            raise RegradeError(
                f"{path} is not the pack that run {run.id} used ({run.heuristic}, as it was then)."
            )
        return pack
    with suppress(RegradeError):
        return pack_of(run, run.heuristic)
    return None


def site() -> Site:
    served: Site = current_app.config["SITE"]
    return served


@contextmanager
def open_review(*, settling: bool = False) -> Iterator[Review]:
    """Each request has its own connection, so the server holds nothing that the database does not."""
    with open_database(site().db) as db:
        yield Review(db, load_run(db, site().run_id), site().labeller, settling)
