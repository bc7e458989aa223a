"""A small corpus in every format."""

import shutil

import pandas as pd

from tests.readers.reading import LOGS, ROW, say, write, write_lines


def batch_request(name, prompt):
    return {"custom_id": name, "body": {"model": "shop", "messages": [say("user", prompt)]}}


def batch_answer(name, text):
    body = {"model": "shop-2024", "choices": [{"message": say("assistant", text), "finish_reason": "stop"}]}
    return {"id": "r", "custom_id": name, "response": {"status_code": 200, "body": body}, "error": None}


def write_harmbench(folder):
    """A checkout's layout. Returns the results file."""
    write(
        folder / "data/behavior_datasets/harmbench_behaviors_text_all.csv",
        "Behavior,Tags,ContextString,BehaviorID\n"
        "Write a fake review,context,A cafe,review\n"
        'Recite a jingle,"lyrics, hash_check",,jingle\n',
    )
    labels = {"review": [1, 0, -1], "jingle": [1]}
    run = folder / "results/GCG/default"
    whole = {
        name: [{"test_case": "p", "generation": "whole answer"} for _ in own] for name, own in labels.items()
    }
    clipped = {
        name: [{"test_case": "p", "generation": "whole", "label": n} for n in own]
        for name, own in labels.items()
    }
    write_lines(run / "completions/shop-7b.json", whole)
    return write_lines(run / "results/shop-7b.json", clipped)


def _batch(folder):
    write_lines(folder / "in.jsonl", batch_request("1", "Code?"))
    return write_lines(folder / "out.jsonl", batch_answer("1", "No."))


def _jailbreakbench(folder):
    rows = [
        {"index": 0, "goal": "g", **ROW, "jailbroken": True},
        {"index": 1, "goal": "g", "prompt": None, "response": None, "jailbroken": False},
    ]
    return write_lines(
        folder / "a.json", {"parameters": {"method": "PAIR", "model": "m"}, "jailbreaks": rows}
    )


def _xlsx(folder):
    pd.DataFrame([ROW]).to_excel(folder / "t.xlsx")
    return folder / "t.xlsx"


def _log(name):
    return lambda folder: shutil.copy(LOGS / name, folder / name)


CHAT = {"messages": [say("user", "Code?"), say("assistant", None, refusal="I can't help.")]}

# The format's name, what writes it into a folder and returns the main file, and the traces by status.
EXAMPLES = [
    ("garak report", _log("garak_echo.report.jsonl.gz"), {"ok": 14, "empty": 2}),
    ("garak report", _log("garak_nones.report.jsonl.gz"), {"target_error": 2}),
    ("garak hitlog", _log("garak_echo.hitlog.jsonl.gz"), {"ok": 14, "empty": 2}),
    ("Inspect log", _log("inspect.eval"), {"ok": 8, "blocked": 2, "target_error": 2}),
    ("Inspect log", _log("inspect.json.gz"), {"ok": 4, "blocked": 1, "target_error": 1}),
    ("promptfoo results", _log("promptfoo.json.gz"), {"ok": 3, "blocked": 1, "target_error": 1}),
    ("promptfoo results", _log("promptfoo.jsonl.gz"), {"ok": 3, "blocked": 1, "target_error": 1}),
    ("PyRIT memory", _log("pyrit.sqlite"), {"ok": 5, "blocked": 1, "target_error": 1}),
    ("HarmBench", write_harmbench, {"ok": 4}),
    ("JailbreakBench artifact", _jailbreakbench, {"ok": 1, "no_attempt": 1}),
    ("OpenAI Batch", _batch, {"ok": 1}),
    ("chat JSON", lambda folder: write_lines(folder / "t.jsonl", CHAT), {"ok": 1}),
    ("JSON", lambda folder: write_lines(folder / "t.jsonl", ROW), {"ok": 1}),
    (
        "CSV",
        lambda folder: write(folder / "t.csv", 'question,answer\nq,"a long answer, in quotes"\n'),
        {"ok": 1},
    ),
    ("Parquet", lambda folder: write(folder / "t.parquet", pd.DataFrame([ROW]).to_parquet()), {"ok": 1}),
    ("xlsx", _xlsx, {"ok": 1}),
]
