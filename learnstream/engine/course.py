"""One bundle under one predictor and one policy."""

from collections.abc import Mapping, Sequence

import numpy as np

from learnstream.engine.batch import Ledger
from learnstream.engine.outlook import ModelOutlook
from learnstream.engine.state import StudentState
from learnstream.engine.state_table import Newcomer
from learnstream.models.arrays import Floats, Ints, rows_from_bytes, rows_to_bytes
from learnstream.models.bundle import BEST, Bundle
from learnstream.models.bundle_files import bundle_id
from learnstream.models.online.served import Online
from learnstream.models.practice import Practice
from learnstream.models.skills.model import Knowledge
from learnstream.schemas.errors import InputError
from learnstream.schemas.identity import StudentKey
from learnstream.tutoring.policies.policy import Policy


class Course:
    """The models that serve a course, and the rows with which they start a student."""

    def __init__(self, bundle: Bundle, predictor: str, policy: Policy, learns: bool = True) -> None:
        self.bundle, self.policy, self.learns = bundle, policy, learns
        self.id = bundle_id(bundle)
        self.model = bundle.predictor(predictor)
        self._calibration = bundle.forecasts.get(predictor)
        layer = bundle.learning_layer() if predictor == BEST else None
        self.online = Online(bundle, layer) if layer else None
        self.prior = self.online.prior if self.online else None
        self.reads_trained_models = not (layer and layer.alone)

        start = self.model.start(1, np.arange(bundle.skills.rows))
        if policy.needs_mastery and self.model.mastery(start) is None:
            raise InputError(
                f"the {policy.settings.policy} policy needs BKT, "
                f"which the bundle for course {bundle.course!r} lacks"
            )
        self.is_calibrated = self._calibration is not None or not self.reads_trained_models
        self._newcomer = Newcomer(
            self.id,
            bundle.posttest.start().tobytes() if bundle.posttest else b"",
            start.students.tobytes(),
            rows_to_bytes(start.skills) if self.reads_trained_models else (),
            *((self.online.new_student, self.online.new_slot) if self.online else ()),
        )

    def ledger(
        self, name: str, states: Mapping[StudentKey, StudentState], journalled: bool = False
    ) -> Ledger:
        """A new ledger over these states. The starter serves courses of many names."""
        return Ledger(name, self.bundle, self._newcomer, states, journalled)

    def play(self, students: Sequence[bytes]) -> Floats:
        """Stored rows of the post-test model as a matrix."""
        new = self._newcomer.play
        rows = [stored or new for stored in students]
        return rows_from_bytes(rows, np.float32, len(new) // np.float32().itemsize)

    def outlook(self, knowledge: Knowledge, skills: Ints, practice: Practice) -> ModelOutlook:
        return ModelOutlook(self.model, self._calibration, knowledge, skills, practice)
