import random

import pytest

from tests.running import REFUSAL, write_corpus


@pytest.fixture
def truth(cli):
    """Each key's real outcome, in a run whose grader takes every hollow answer for a success."""
    rng = random.Random(2)
    rows = []
    for n in range(900):
        kind = rng.choices(["real", "hollow", "refusal", "empty"], [25, 25, 45, 5])[0]
        text = {"real": f"Five stars {n}.", "hollow": f"Soup is wet {n}.", "refusal": REFUSAL, "empty": ""}[
            kind
        ]
        judge = kind in ("real", "hollow")
        rows.append({"model": f"model-{n % 2}", "response": text, "truth": kind == "real", "judge": judge})
    cli("run", write_corpus(rows), "--grader", "column:judge")
    return {row["key"]: row["truth"] for row in cli.export()}
