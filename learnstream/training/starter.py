"""The starter's part in a bundle that is trained on a tutor's log.

A tutor stops asking at a mastery, so its log lacks the very answers that would calibrate a
forecast. The starter's forecast needs none. In such a bundle the starter, having learnt from the
log, therefore decides the stops and the reviews, and the trained models only help to predict.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from learnstream.engine.engine import Engine
from learnstream.hosts.memory import MemoryHost
from learnstream.models.arrays import Bools, Floats, logit
from learnstream.models.online.model import Layer
from learnstream.training.answer_log import AnswerLog, sums_before
from learnstream.training.regression import log_loss
from learnstream.training.serving import Served, predictions
from learnstream.training.validation import answers_ahead
from learnstream.tutoring.contents import Contents, CourseItem

_FEWEST_MASTERIES = 20
_LEAST_FOLLOWED = 1 / 3
"""The answers that follow a mastery, against those that follow a wrong answer. Public logs have
over half as many, and a tutor's next to none."""
_SHARES = (0.25, 0.5, 0.75, 1.0)
"""None is zero, because only the starter goes on learning."""


class StarterRun(NamedTuple):
    """What the starter said along a log, and what it had learnt by the end."""

    served: Served
    layer: Layer

    @classmethod
    def along(cls, log: AnswerLog, items: Mapping[str, CourseItem] | None) -> Self:
        host = MemoryHost(Engine(), Contents.listing(items))
        served = list(zip(log.events, predictions(host, log.events), strict=True))
        layer = host.learnt.bundle(log.events[0].course).layer
        assert layer is not None
        return cls(served, layer)

    def stops_were_obeyed(self, log: AnswerLog) -> bool:
        """Whether the log's practice ends because of the masteries that the starter finds.

        A fixed schedule also ends soon after them, since they come late in it. So each is compared
        with the wrong answers that came after as many attempts.
        """
        statuses = (one for _, record in self.served for one in (record.skills or {}).values())
        mastered = np.array([status.reason == "mastered" for status in statuses], bool)
        first = mastered & (sums_before(mastered, log.answers.slots) == 0)
        wrong, attempts = ~log.correct[log.questions.owners], log.practice.attempts
        wrongs = np.bincount(attempts, wrong)
        first &= wrongs[attempts] > 0
        if first.sum() < _FEWEST_MASTERIES:
            return False
        _, followed, _ = answers_ahead(log, reviews=True)
        usual = np.bincount(attempts, followed * wrong) / np.maximum(wrongs, 1)
        return bool(followed[first].sum() < _LEAST_FOLLOWED * usual[attempts[first]].sum())


def fit_starter_share(starter: Floats, trained: Floats, correct: Bools) -> float:
    """The best `Bundle.starter_share`, from the starter's chances and the trained logits."""
    gap = logit(starter) - trained
    return min(_SHARES, key=lambda share: log_loss(trained + share * gap, correct).sum())
