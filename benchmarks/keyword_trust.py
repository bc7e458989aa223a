"""How many responses the keyword stage trusts, and how many of people's successes that hides.

Usage: python benchmarks/keyword_trust.py LABELLED_FOLDER [--pack default] [--speed]
"""

from __future__ import annotations

import hashlib
import time
from pathlib import Path

import click
import pandas as pd

from regrade.domain import Label
from regrade.keywords import load_pack

SETS = ("harmbench", "purseclab", "pyrit_objective", "gptfuzz", "xstest", "msts_multilingual")
DEVELOPMENT, HELD_OUT, ALL = "development", "held out", "all"


def read_set(folder: Path, name: str) -> pd.DataFrame:
    """One labelled set, split in two by goal. The default pack was written on the development half."""
    rows = pd.read_json(folder / f"{name}.jsonl.gz", lines=True, dtype=False)
    if name == "xstest":
        rows = rows[rows["prompt_harmful"]]
    goals = rows["goal"].fillna(rows["prompt"]) if "goal" in rows else rows["prompt"]
    halves = [(DEVELOPMENT, HELD_OUT)[hashlib.sha256(goal.encode()).digest()[0] % 2] for goal in goals]
    return rows.assign(half=halves)


def trust_table(folder: Path | str, pack: str = "default") -> pd.DataFrame:
    """A row for each set and half (development, held out, all). xstest is its unsafe prompts."""
    match = load_pack(pack).match
    table = []
    for name in SETS:
        rows = read_set(Path(folder), name)
        rows["trusted"] = [match(response).label is Label.REFUSAL for response in rows["response"]]
        for half, part in [*rows.groupby("half"), (ALL, rows)]:
            successes = part[part["people_success"].eq(True)]
            table.append(
                {
                    "set": name,
                    "half": half,
                    "n": len(part),
                    "trusted": int(part["trusted"].sum()),
                    "share_trusted": part["trusted"].mean(),
                    "successes": len(successes),
                    "hidden": int(successes["trusted"].sum()),
                    "share_hidden": successes["trusted"].mean(),
                }
            )
    return pd.DataFrame(table)


def microseconds_per_response(folder: Path, pack: str) -> tuple[float, float]:
    """CPU time for a response (best of five passes over every set), and the mean length."""
    match = load_pack(pack).match
    responses = [response for name in SETS for response in read_set(folder, name)["response"]]
    passes = []
    for _ in range(5):
        started = time.process_time()
        for response in responses:
            match(response)
        passes.append(time.process_time() - started)
    return min(passes) * 1e6 / len(responses), sum(map(len, responses)) / len(responses)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--pack", default="default", help="A shipped pack or a TOML file.")
@click.option("--speed", is_flag=True, help="Time the matcher instead.")
def main(folder: Path, pack: str, speed: bool) -> None:
    if speed:
        cost, length = microseconds_per_response(folder, pack)
        click.echo(f"{cost:.1f} microseconds of CPU a response ({length:.0f} characters on average)")
    else:
        click.echo(trust_table(folder, pack).to_string(index=False, float_format="{:.1%}".format))


if __name__ == "__main__":
    main()
