"""The views that show verdicts. Each keeps back those of the traces that the labeller may still label."""

from __future__ import annotations

from dataclasses import asdict, fields

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from regrade.analysis.report import build_report
from regrade.domain import Label, Status
from regrade.present.page import prose
from regrade.present.page.traces import shown_traces
from regrade.present.report import caveats
from regrade.present.spot_check import spot_check_blocks
from regrade.spotcheck.answers import SKIP
from regrade.spotcheck.review import Review, drawn_keys
from regrade.store.browse import Filters, distinct_names, matching_traces
from regrade.store.keys import key_number
from regrade.store.results import trace_ids_by_key
from regrade.web.site import open_review, site

views = Blueprint("browsing", __name__)
PAGE_SIZE = 25


def _hidden_keys(review: Review) -> list[int]:
    """The whole draw while any of it is left, as undo can reach any answer; after that, what was skipped."""
    drawn, answers = drawn_keys(review.db, review.run), review.answers()
    if any(key not in answers for key in drawn):
        return drawn
    return [key for key in drawn if answers[key].answer == SKIP]


@views.get("/browse")
def browse() -> str:
    given = {field.name: request.args.get(field.name, "") for field in fields(Filters)}
    filters = Filters(**given | {"search": given["search"].strip()})
    with open_review() as review:
        db, run, hidden = review.db, review.run, _hidden_keys(review)
        ids = matching_traces(db, run, filters, hidden)
        pages = max(1, -(-len(ids) // PAGE_SIZE))
        page = min(max(request.args.get("page", 1, int), 1), pages)
        models, attacks = distinct_names(db, run)
        return render_template(
            "browse.html",
            run=run,
            filters=filters,
            chosen={name: value for name, value in asdict(filters).items() if value},
            models=models,
            attacks=attacks,
            labels=[*Label, *(status for status in Status if status is not Status.OK)],
            traces=shown_traces(
                db, run, ids[(page - 1) * PAGE_SIZE :][:PAGE_SIZE], site().pack, filters.search
            ),
            matches=len(ids),
            page=page,
            pages=pages,
            hidden=len(hidden),
        )


@views.get("/trace/<key>")
def trace(key: str) -> str:
    search = request.args.get("search", "")
    with open_review() as review:
        ids = matching_traces(review.db, review.run, Filters(), _hidden_keys(review), key_number(key))
        if not ids:
            abort(
                404, "This run has no such trace, or it stays hidden until you have labelled your spot check."
            )
        shown = shown_traces(review.db, review.run, ids, site().pack, search)[0]
        return render_template("trace.html", run=review.run, trace=shown)


@views.get("/results")
def results() -> ResponseReturnValue:
    with open_review() as review:
        db, run = review.db, review.run
        done, total = review.progress()
        if not total or done < total:
            return redirect(url_for("labelling.page"))
        report = build_report(db, run)
        differing = set(map(key_number, report.spot_check.disagreements if report.spot_check else []))
        ids = trace_ids_by_key(db, run, list(differing.difference(_hidden_keys(review))))
        return render_template(
            "results.html",
            run=run,
            answer=prose.answer(report),
            warnings=caveats(report),
            blocks=spot_check_blocks(report),
            disagreements=shown_traces(db, run, sorted(ids.values()), site().pack),
        )
