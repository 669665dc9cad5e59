"""Choosing what to tally, and adding it up over every prefix."""

import numpy as np
from scipy import sparse

from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.posttest.encoding import (
    ANSWER_KINDS,
    FIRST_TOKEN,
    NUMBER,
    TIME_COLUMNS,
    Encoder,
)
from learnstream.models.posttest.parts import Tallies
from learnstream.training.posttest.prefixes import Prefixes
from learnstream.training.posttest.vocabulary import FEWEST_STUDENTS

MOST_TALLIES = 256

_ANY_TOKEN = -1
_THE_EVENT = -1
_WORTH_OF_A_SUM_BY_TOKEN = 0.5


def play_counter(encoder: Encoder) -> Tallies:
    """The one tally that every model keeps: how much play it has seen."""
    return _tallies(encoder, np.array([_ANY_TOKEN]), np.array([_THE_EVENT]))


def fit_tallies(encoder: Encoder, prefixes: Prefixes) -> tuple[Tallies, Floats]:
    """The tallies that most events add to, and their totals: students by stages by tallies.

    Candidates are each token's count, each column's sum, and each number's sum by token.
    """
    having = _events_by_token(encoder, prefixes)
    amounts = sparse.csr_array(prefixes.events.amounts)
    uses = (having.T @ (amounts != 0).astype(float)).toarray()
    for column, key in enumerate(encoder.columns):
        if key == TIME_COLUMNS[1]:
            uses[:, column] = 0
        elif key[0] != NUMBER:
            uses[:_ANY_TOKEN, column] = 0
    uses[:_ANY_TOKEN, :_THE_EVENT] *= _WORTH_OF_A_SUM_BY_TOKEN
    uses[_ANY_TOKEN, _THE_EVENT] = np.inf
    ranked = (-uses).argsort(axis=None, kind="stable")[
        : min(np.count_nonzero(uses), 2 * MOST_TALLIES)
    ]
    tokens, columns = np.unravel_index(ranked, uses.shape)

    totals = _totals(having, prefixes, tokens, columns)
    whole = totals[:, -1]
    _, distinct = np.unique(whole, axis=1, return_index=True)
    common = np.flatnonzero(np.count_nonzero(whole, axis=0) >= FEWEST_STUDENTS)
    kept = np.intersect1d(distinct, common)[:MOST_TALLIES]
    tokens = np.where(tokens == len(uses) - 1, _ANY_TOKEN, tokens)
    return _tallies(encoder, tokens[kept], columns[kept]), totals[..., kept]


def of_answers(encoder: Encoder, tallies: Tallies) -> Bools:
    """Which tallies only answers add to."""
    tokens = np.array([key[0] in ANSWER_KINDS for key in encoder.tokens])
    columns = np.array([*(key[0] in ANSWER_KINDS for key in encoder.columns), False])
    found: Bools = columns[tallies.columns] | ~tallies.counted[FIRST_TOKEN:][~tokens].any(axis=0)
    return found


def _tallies(encoder: Encoder, tokens: Ints, columns: Ints) -> Tallies:
    rows = np.arange(FIRST_TOKEN + len(encoder.tokens))[:, None]
    return Tallies(np.where(tokens == _ANY_TOKEN, rows >= FIRST_TOKEN, rows == tokens), columns)


def _events_by_token(encoder: Encoder, prefixes: Prefixes) -> sparse.csc_array:
    """Ones where an event has a known token, and in a last column where it has any."""
    tokens, any_token = prefixes.events.tokens, FIRST_TOKEN + len(encoder.tokens)
    tokens = np.column_stack([tokens, np.where(tokens.max(axis=1) >= FIRST_TOKEN, any_token, 0)])
    events, slots = np.nonzero(tokens >= FIRST_TOKEN)
    cells = np.ones(len(events)), (events, tokens[events, slots])
    return sparse.csc_array(cells, shape=(len(tokens), any_token + 1))


def _totals(having: sparse.csc_array, prefixes: Prefixes, tokens: Ints, columns: Ints) -> Floats:
    lengths = prefixes.lengths
    first_prefix = np.repeat(np.arange(lengths.size), np.diff(lengths, prepend=0).ravel())
    totals = np.empty((*lengths.shape, len(tokens)), np.float32)
    for tally, (token, column) in enumerate(zip(tokens, columns, strict=True)):
        events = having.indices[having.indptr[token] : having.indptr[token + 1]]
        amounts = prefixes.events.amounts[events, column]
        added = np.bincount(first_prefix[events], amounts, lengths.size)
        totals[..., tally] = added.reshape(lengths.shape).cumsum(axis=1)
    return totals
