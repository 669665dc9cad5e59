"""Flat tables for analysts: answers, mastery, learning curves and items."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from learnstream.formats.reading import Reading
from learnstream.schemas.event_structs import PlayStruct
from learnstream.schemas.output_structs import PredictionRecord

SourceRows = Mapping[tuple[str, str], int]
"""By student and event id, the row of the source that an event came from."""

UTC_TIME = pl.Datetime(time_zone="UTC")
STATUS_COLUMNS: dict[str, Any] = {
    "attempts": pl.Int64,
    "p_correct": pl.Float64,
    "p_mastery": pl.Float64,
    "known": pl.Boolean,
    "stop": pl.Boolean,
    "reason": pl.String,
    "forecast": pl.Float64,
    "review_at": UTC_TIME,
    "retry_at": UTC_TIME,
    "mastered_at": UTC_TIME,
    "failed_reviews": pl.Int64,
}
_ANSWER_COLUMNS: dict[str, Any] = {
    "student_id": pl.String,
    "event_id": pl.String,
    "timestamp": UTC_TIME,
    "item": pl.String,
    "attempt": pl.Int64,
    "correct": pl.Boolean,
    "predicted": pl.Float64,
    "skill": pl.String,
}
_IS_FIRST = pl.col("attempt").eq_missing(1)

_ANSWERS_OF_DOUBT = 4
_FEWEST_TO_JUDGE = 15
_WRONG_KEYS = 0.04
"""The share of items that are believed to have a wrong key before any answer."""
_USUAL_DISCRIMINATION = 0.33
_RELATIVE_SPREAD = 0.3
_LEAST_EASE_SPREAD = 1.0


def source_rows(reading: Reading) -> SourceRows:
    """The row that each event came from; the first, if it stands several times."""
    rows: dict[tuple[str, str], int] = {}
    for event, row in zip(reading.structs(), reading.row_numbers().tolist(), strict=True):
        rows.setdefault((event.student_id, event.event_id), row)
    return rows


def with_source_rows(frame: pl.DataFrame, rows: SourceRows) -> pl.DataFrame:
    """A frame of events, with the column `row` added."""
    events = zip(frame["student_id"], frame["event_id"], strict=True)
    return frame.with_columns(pl.Series("row", list(map(rows.get, events)), pl.Int64))


def steps_frame(served: Iterable[tuple[PlayStruct, PredictionRecord]]) -> pl.DataFrame:
    """A row for each skill of each answer or resume, with the skill's status after it."""
    rows: list[tuple[object, ...]] = []
    unskilled = (None,) * (1 + len(STATUS_COLUMNS))
    for event, record in served:
        answer: tuple[object, ...] = (None,) * 4
        if event.type == "response" and record.response:
            answer = event.item, event.attempt, event.correct, record.response.predicted
        named = (event.student_id, event.event_id, event.timestamp, *answer)
        rows += [
            (*named, skill, *(getattr(status, name) for name in STATUS_COLUMNS))
            for skill, status in (record.skills or {}).items()
        ] or [named + unskilled] * (event.type == "response")
    opportunity = _IS_FIRST.cum_sum().over("student_id", "skill").cast(pl.Int64)
    return pl.DataFrame(rows, _ANSWER_COLUMNS | STATUS_COLUMNS, orient="row").with_columns(
        opportunity=pl.when(pl.col("skill").is_not_null()).then(opportunity)
    )


def mastery_frame(steps: pl.DataFrame) -> pl.DataFrame:
    """A row for each student and skill, as it stood after their last answer on it."""
    return (
        steps.drop_nulls("skill")
        .group_by("student_id", "skill", maintain_order=True)
        .agg(
            _IS_FIRST.sum().cast(pl.Int64).alias("answers"),
            (_IS_FIRST & pl.col("correct")).sum().cast(pl.Int64).alias("right"),
            pl.col("timestamp", *STATUS_COLUMNS).last(),
        )
    )


def curves_frame(steps: pl.DataFrame) -> pl.DataFrame:
    """A row for each skill and opportunity: the share right, and the share that was predicted."""
    return (
        steps.filter(_IS_FIRST)
        .drop_nulls("skill")
        .group_by("skill", "opportunity")
        .agg(
            students=pl.len().cast(pl.Int64),
            observed=pl.col("correct").mean(),
            predicted=pl.col("predicted").mean(),
        )
        .sort("skill", "opportunity")
    )


def items_frame(steps: pl.DataFrame) -> pl.DataFrame:
    """A row for each item, with its counts, its discrimination, and a flag for a likely wrong key.

    Discrimination is the correlation of a student's first answer to the item with how far above
    average they did on other items, where those of its skill count double.
    """
    answers = steps.filter(_IS_FIRST).drop_nulls("item")
    skills = answers.group_by("item").agg(
        skills=pl.col("skill").drop_nulls().unique().sort().str.join("~~")
    )
    right, lead = pl.col("correct").cast(pl.Float64), pl.col("lead")

    def lead_on_others(*same: str) -> pl.Expr:
        return (lead.sum().over(*same) - lead) / (pl.len().over(*same) + _ANSWERS_OF_DOUBT)

    firsts = (
        answers.unique(["student_id", "event_id"], keep="first", maintain_order=True)
        .with_columns(answers=pl.len().over("item").cast(pl.Int64))
        .unique(["student_id", "item"], keep="first", maintain_order=True)
        .with_columns(lead=right - right.mean().over("item"))
        .with_columns(
            elsewhere=lead_on_others("student_id") + lead_on_others("student_id", "skill")
        )
    )
    items = firsts.group_by("item").agg(
        pl.col("answers").first(),
        students=pl.len().cast(pl.Int64),
        share_right=right.mean(),
        discrimination=pl.corr(right, "elsewhere").fill_nan(None),
    )
    return skills.join(items, on="item").with_columns(wrong_key=_likely_wrong_key()).sort("item")


def _likely_wrong_key() -> pl.Expr:
    """Whether the item would look more like the others with right and wrong exchanged.

    Exchanging them turns over both its discrimination and its ease in logits. Each is taken as
    normal over the items, so the log odds are a sum of products.
    """
    students, share = pl.col("students"), pl.col("share_right")
    judged = students >= _FEWEST_TO_JUDGE
    ease = ((share * students + 0.5) / ((1 - share) * students + 0.5)).log()
    ease_spread = ease.filter(judged).std().fill_null(0).clip(_LEAST_EASE_SPREAD)
    found = pl.col("discrimination").fill_null(0)
    # An item that nearly everyone passes cannot discriminate much.
    usual = _USUAL_DISCRIMINATION * 2 * (share * (1 - share)).sqrt()
    odds = -2 * usual * found / ((_RELATIVE_SPREAD * usual) ** 2 + 1 / students)
    odds -= 2 * ease.filter(judged).median() * ease / ease_spread**2
    return (judged & (found <= 0) & (odds.exp() * _WRONG_KEYS > 1)).fill_null(False)
