"""The blind view. It reads `Item`s alone, so no verdict and no model name can reach it."""

from __future__ import annotations

import threading

from flask import Blueprint, abort, render_template, request

from regrade.domain import DEFINITIONS
from regrade.present.page.traces import passages
from regrade.spotcheck.answers import SKIP
from regrade.spotcheck.review import Item, Review, blind_items
from regrade.store.keys import key_number
from regrade.web.site import open_review

views = Blueprint("labelling", __name__)
# A check and the write that follows it must not be split by another tab's request.
_one_at_a_time = threading.Lock()
_OUT_OF_DATE = 409


@views.get("/")
def page() -> str:
    with open_review() as review:
        return _desk(review, template="label.html")


@views.post("/answer")
def answer() -> str | tuple[str, int]:
    key, given, note = (
        key_number(request.form["key"]),
        request.form["answer"],
        request.form.get("note", "").strip(),
    )
    if given not in (*DEFINITIONS, SKIP):
        abort(400, f"An answer is one of {', '.join(DEFINITIONS)} or {SKIP}.")
    with _one_at_a_time, open_review() as review:
        earlier = review.answers().get(key)
        if not earlier:
            review.record(key, given, note)
        elif (earlier.answer, earlier.note) != (given, note):  # The same again is a retry after a lost reply.
            message = f"Not saved: you had already answered {earlier.answer} on that trace, and that stands."
            return _desk(review, message + (f" Your note was: {note}" if note else "")), _OUT_OF_DATE
        return _desk(
            review,
            "Skipped the previous trace." if given == SKIP else f"Saved {given} for the previous trace.",
        )


@views.post("/undo")
def undo() -> str | tuple[str, int]:
    with _one_at_a_time, open_review() as review:
        if request.form["seen"] != _latest_answer(review):
            return _desk(
                review, "Nothing was undone, as this page was out of date. It is current now."
            ), _OUT_OF_DATE
        if not (undone := review.undo()):
            return _desk(review, "Nothing to undo.")
        item = blind_items(review.db, review.run, [undone.key])[0]
        return _desk(review, f"Took back {undone.answer} on this trace.", item, undone.note)


@views.post("/reopen")
def reopen() -> str:
    with _one_at_a_time, open_review() as review:
        review.reopen_skipped()
        return _desk(review, "Back to the traces that you skipped.")


def _latest_answer(review: Review) -> str:
    return max((label.created for label in review.answers().values()), default="")


def _desk(
    review: Review, message: str = "", item: Item | None = None, note: str = "", template: str = "desk.html"
) -> str:
    """The trace to label next, with the controls. After each answer it replaces the one in the page."""
    item, answers = item or review.next_item(), review.answers()
    done, total = review.progress()
    return render_template(
        template,
        key=item.key if item else None,
        passages=passages(item.case) if item else [],
        done=done,
        total=total,
        skipped=sum(label.answer == SKIP for label in answers.values()),
        seen=_latest_answer(review),
        message=message,
        note=note,
        definitions=DEFINITIONS,
    )
