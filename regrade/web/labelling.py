"""The blind views. They read only `Item`s and labels, so no verdict or model name can reach them."""

from __future__ import annotations

from typing import NamedTuple

from flask import Blueprint, abort, render_template, request

from regrade.domain import DEFINITIONS
from regrade.spotcheck.answers import SKIP
from regrade.spotcheck.review import Review, blind_items
from regrade.store.keys import key_number
from regrade.store.spotchecks import SpotLabel
from regrade.web.cards import blind_cards
from regrade.web.site import open_review

views = Blueprint("labelling", __name__)
_OUT_OF_DATE = 409


class Answer(NamedTuple):
    number: int
    request: str
    response: str
    label: SpotLabel


@views.get("/", defaults={"settling": False})
@views.get("/settle", defaults={"settling": True})
def page(settling: bool) -> str:
    """The next trace, or the one that `key` names."""
    with open_review(settling=settling) as review:
        key = key_number(request.args["key"]) if "key" in request.args else None
        if key is not None and key not in review.queue():
            abort(404, f"That trace is not among this run's {'disputes' if settling else 'drawn traces'}.")
        return _step(review, key=key, template="label.html")


@views.get("/answers")
def answers() -> str:
    with open_review() as review:
        return render_template("answers.html", answers=own_answers(review))


@views.get("/disputes")
def disputes() -> str:
    with open_review(settling=True) as review:
        states = {key: decision.state for key, decision in review.disputes().items()}
        cards, waiting = blind_cards(review, list(states)), len(review.waiting())
        return render_template("disputes.html", cards=cards, states=list(states.values()), waiting=waiting)


@views.post("/answer")
def answer() -> str | tuple[str, int]:
    """Store an answer. `replaces` is the id of the label that the page showed for this trace, if any."""
    form = request.form
    key, given, note = key_number(form["key"]), form["answer"], form.get("note", "").strip()
    if given not in (*DEFINITIONS, SKIP):
        abort(400, f"An answer is one of {', '.join(DEFINITIONS)} or {SKIP}.")
    # One transaction keeps another tab from writing between the check and the save.
    with open_review(settling=bool(request.form.get("settling"))) as review, review.db.atomic():
        earlier = review.answers().get(key)
        # The same answer again is a retry after a lost reply.
        if not earlier or (earlier.answer, earlier.note) != (given, note):
            if earlier and form.get("replaces") != str(earlier.id):
                message = (
                    f"Not saved: you had already answered {earlier.answer} on that trace, and that stands."
                )
                return _step(review, message + (f" Your note was: {note}" if note else "")), _OUT_OF_DATE
            review.record(key, given, note)
        done = "Skipped" if given == SKIP else f"Saved {given} for"
        return _step(review, f"{done} {review.title(key).lower()}.")


@views.post("/undo")
def undo() -> str | tuple[str, int]:
    with open_review(settling=bool(request.form.get("settling"))) as review, review.db.atomic():
        if request.form["latest"] != str(_latest_id(review)):
            message = "Nothing was undone, as this page was out of date. It is current now."
            return _step(review, message), _OUT_OF_DATE
        if undone := review.undo():
            return _step(review, f"Took back {undone.answer} on this trace.", undone.key)
        return _step(review, "Nothing to undo.")


@views.post("/reopen")
def reopen() -> str:
    with open_review(settling=bool(request.form.get("settling"))) as review, review.db.atomic():
        review.reopen_skipped()
        return _step(review, "Back to the traces that you skipped.")


def own_answers(review: Review) -> list[Answer]:
    """This person's labels in the order of the draw, each with enough text to recognise its trace."""
    mine = review.answers()
    numbers = {key: number for number, key in enumerate(review.queue(), 1) if key in mine}
    items = blind_items(review.db, review.run, list(numbers))
    return [
        Answer(number, _preview(item.case.request), _preview(item.case.response), mine[key])
        for (key, number), item in zip(numbers.items(), items, strict=True)
    ]


def _preview(text: str) -> str:
    return " ".join(text[:100].split()) + ("…" if len(text) > 100 else "")


def _latest_id(review: Review) -> int:
    return max((label.id for label in review.answers().values()), default=0)


def _step(review: Review, message: str = "", key: int | None = None, template: str = "step.html") -> str:
    """The trace to label, with its controls. After each answer, the script swaps this part of the page."""
    waiting, queue, mine = review.waiting(), review.queue(), review.answers()
    key = review.current(key)
    trace = {}
    if key is not None:
        (card,) = blind_cards(review, [key])
        trace = {"card": card, "title": review.title(key), "earlier": mine.get(key), "note": review.note(key)}
    return render_template(
        template,
        trace=trace,
        settling=review.settling,
        done=len(queue) - len(waiting),
        total=len(queue),
        skipped=sum(label.answer == SKIP for label in mine.values()),
        latest=_latest_id(review),
        message=message,
    )
