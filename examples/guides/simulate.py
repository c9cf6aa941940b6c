"""Writes the made-up exports that docs/guides.md uses into the current folder. It needs numpy and pyarrow."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

rng = np.random.default_rng(0)


def cases(days, a_day):
    number = np.arange(days * a_day)
    return number, np.datetime64("2026-01-05", "s") + number * 86_400 // a_day, number // a_day


def chance_of(share):
    return rng.random(np.shape(share)) < share


def write(name, rows=slice(None), **columns):
    pq.write_table(pa.table({key: column[rows] for key, column in columns.items()}), f"{name}.parquet")


def payments():
    """The model misses 20% of frauds, and from February 45% in the south. Large frauds are missed more."""
    id, at, day = cases(90, 4_000)
    region, fraud = rng.choice(["north", "south"], len(id), p=[0.7, 0.3]), rng.random(len(id)) < 0.1
    amount = rng.lognormal(3.5, 1.2, len(id)).round(2)
    miss = np.where((region == "south") & (day >= 27), 0.45, 0.2) * np.where(amount > 150, 1.45, 0.95)
    flagged = chance_of(np.where(fraud, 1 - miss, 0.02))
    chance = np.where(flagged, 0.05, 1.0)
    action = np.where(flagged, np.where(chance_of(chance), "holdout", "block"), "approve")
    customer = rng.integers(50_000, size=len(id))
    fields = {"region": region, "amount": amount, "customer": customer, "action": action, "chance": chance}
    write("payments", id=id, at=at, flagged=flagged, **fields)
    disputed = at + rng.integers(1, 30, len(id)) * 86_400
    write("chargebacks", fraud & (action != "block"), id=id, at=disputed, fraud=fraud)


def claims():
    """The model misses 40%. Reviewers see one flagged claim in five, and one in fifty of the rest."""
    id, at, _ = cases(60, 3_000)
    invalid = rng.random(len(id)) < 0.1
    flagged = chance_of(np.where(invalid, 0.6, 0.02))
    chance = np.where(flagged, 0.2, 0.02)
    drawn = chance_of(chance)
    write("claims", id=id, at=at, flagged=flagged, drawn=drawn, chance=chance)
    write("reviews", drawn, id=id, at=at + 86_400, invalid=invalid)


def conversations():
    """Answers in German are worse. Those that got a thumbs-down are judged more often."""
    number, at, _ = cases(28, 3_000)
    conversation, turn = np.divmod(number, 3)
    language = rng.choice(["en", "de"], len(number), p=[0.8, 0.2])[conversation]
    mood = rng.normal(0, 0.4, len(number))[conversation]
    score = np.clip(
        np.round(np.where(language == "de", 3.4, 4.3) + mood + rng.normal(0, 0.6, len(number))), 1, 5
    )
    chance = np.where(chance_of(np.where(score <= 3, 0.5, 0.02)), 1.0, 0.25)
    judged, ids = chance_of(chance), {"conversation": conversation, "turn": turn}
    write("answers", **ids, at=at, language=language, judged=judged, chance=chance)
    write("judgements", judged, **ids, at=at + 600, score=score)


def releases():
    """Each week's model shadows the last one for a week, and is then served. The sixth is far worse."""
    id, at, day = cases(42, 2_000)
    churned, week = rng.random(len(id)) < 0.2, day // 7
    misses = np.array([0.4, 0.33, 0.26, 0.19, 0.12, 0.12, 0.4])
    version = np.concatenate([week, week + 1])
    flagged = chance_of(np.where(np.tile(churned, 2), 1 - misses[version], 0.05))
    names = np.array([f"w{number:02}" for number in range(len(misses))])[version]
    live = np.arange(len(version)) < len(id)
    write("scores", id=np.tile(id, 2), at=np.tile(at, 2), model=names, flagged=flagged, live=live)
    write("outcomes", id=id, at=at + 5 * 86_400, churned=churned)


for export in (payments, claims, conversations, releases):
    export()
