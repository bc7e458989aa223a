"""The views that show verdicts. None shows the verdict on a trace that awaits a blind label."""

from __future__ import annotations

import math
from dataclasses import fields

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from regrade.analysis.report import build_report
from regrade.domain import Label, Status
from regrade.present.numbers import rate
from regrade.present.report import caveats
from regrade.present.spot_check import spot_check_blocks
from regrade.present.trace import trace_facts
from regrade.spotcheck.answers import State
from regrade.spotcheck.review import Review
from regrade.store.browse import Filters, distinct_names, matching_traces
from regrade.store.keys import key_number
from regrade.store.results import trace_ids_by_key
from regrade.web.cards import load_cards
from regrade.web.labelling import own_answers
from regrade.web.site import open_review

views = Blueprint("browsing", __name__)
PAGE_SIZE = 25
_SPOT_CHECK_FILTERS: dict[str, set[State | None]] = {
    "drawn": {*State, None},
    "labelled": {State.LABELLED, State.DISPUTED, State.SETTLED},
    "disputed": {State.DISPUTED},
    "settled": {State.SETTLED},
}


@views.get("/browse")
def browse() -> str:
    chosen = _chosen_filters()
    filters = Filters(**{name: value for name, value in chosen.items() if name != "spot_check"})
    with open_review() as review:
        db, run, hidden = review.db, review.run, review.blind_keys()
        keys = _spot_check_keys(review, chosen["spot_check"]) if "spot_check" in chosen else None
        ids = visible = matching_traces(db, run, filters, hidden, keys)
        # Blind traces are listed only in draw order and unfiltered, as a filter or a position in the
        # corpus would reveal their verdict or model.
        if keys is not None and filters == Filters(search=filters.search):
            found, id_of = set(matching_traces(db, run, filters, keys=keys)), trace_ids_by_key(db, run, keys)
            ids, hidden = [id_of[key] for key in keys if id_of[key] in found], []
        pages = max(1, math.ceil(len(ids) / PAGE_SIZE))
        page = min(max(request.args.get("page", 1, int), 1), pages)
        shown = ids[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
        models, attacks = distinct_names(db, run)
        return render_template(
            "browse.html",
            run=run,
            chosen=chosen,
            models=models,
            attacks=attacks,
            labels=[*Label, *(status for status in Status if status is not Status.OK)],
            spot_checks=list(_SPOT_CHECK_FILTERS) if review.queue() else [],
            cards=load_cards(review, shown, filters.search, blind=set(shown).difference(visible)),
            matches=len(ids),
            page=page,
            pages=pages,
            hidden=len(hidden),
        )


@views.get("/trace/<key>")
def trace(key: str) -> ResponseReturnValue:
    chosen, number = _chosen_filters(), key_number(key)
    with open_review() as review:
        ids = matching_traces(review.db, review.run, Filters(), review.blind_keys(), [number])
        if not ids and number in review.queue():
            return redirect(url_for("labelling.page", settling=number in review.disputes(), key=key))
        if not ids:
            abort(404, "This run has no such trace, or it stays hidden until you have labelled its copy.")
        if request.args.get("from") == "results":
            back = url_for("browsing.results", _anchor=key)
        else:
            query = chosen | {"page": request.args.get("page"), "_anchor": key}
            back = url_for("browsing.browse", **query)  # type: ignore[arg-type]
        (card,) = load_cards(review, ids, chosen.get("search", ""))
        facts, drawn = trace_facts(card.result or {}, review.run), number in review.queue()
        return render_template("trace.html", card=card, facts=facts, back=back, drawn=drawn)


@views.get("/results")
def results() -> str:
    with open_review() as review:
        db, run, hidden = review.db, review.run, review.blind_keys()
        report = build_report(db, run)
        check = report.spot_check
        differing = [key_number(key) for key in check.disagreements] if check else []
        ids = matching_traces(db, run, Filters(), hidden, differing)
        # A trace that is not listed as a disagreement gives its verdict away too.
        review.mark_verdicts_seen(set(review.queue()).difference(hidden))
        return render_template(
            "results.html",
            run=run,
            check=check,
            corrected=rate(check.asr) if check and check.asr.low is not None else None,
            waiting=len(review.waiting()),
            warnings=caveats(report),
            blocks=spot_check_blocks(report),
            cards=load_cards(review, ids),
            withheld=len(differing) - len(ids),
            answers=own_answers(review),
        )


def _chosen_filters() -> dict[str, str]:
    names = [*(field.name for field in fields(Filters)), "spot_check"]
    given = {name: request.args.get(name, "") for name in names}
    given["search"] = given["search"].strip()
    return {name: value for name, value in given.items() if value}


def _spot_check_keys(review: Review, wanted: str) -> list[int]:
    if wanted not in _SPOT_CHECK_FILTERS:
        abort(400, f"The spot check filter is one of {', '.join(_SPOT_CHECK_FILTERS)}.")
    states = {key: each.state for key, each in review.decisions().items()}
    return [key for key in review.queue() if states.get(key) in _SPOT_CHECK_FILTERS[wanted]]
