"""One bundle under one predictor and one policy."""

from collections.abc import Sequence

import numpy as np

from learnstream.engine.arrays import Floats, Ints, rows_from_bytes
from learnstream.engine.bundle import BEST, Bundle
from learnstream.engine.bundle_files import bundle_id
from learnstream.engine.forecast_json import ForecastWriter
from learnstream.engine.learning.served import Online
from learnstream.engine.outlook import ModelOutlook
from learnstream.engine.policies.policy import Policy
from learnstream.engine.practice import Practice
from learnstream.engine.skills.model import Knowledge
from learnstream.engine.state import StudentState
from learnstream.schemas.errors import InputError, OperationError


class Course:
    """Turns stored states into the arrays that its models read."""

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
        self._start = start
        self._new_student = start.students.tobytes()
        self._new_skills = [row.tobytes() for row in start.skills]
        self._new_play = bundle.posttest.start().tobytes() if bundle.posttest else b""
        self.forecast_writer = ForecastWriter(bundle.posttest.items if bundle.posttest else ())

    def check(self, state: StudentState) -> None:
        """A hidden state means nothing to other weights."""
        if state.seq and state.model != self.id:
            raise OperationError(
                f"a stored state was made by bundle {state.model}, not {self.id}; "
                "serve that bundle, or switch with `learnstream rebuild`"
            )

    def knowledge(
        self, students: Sequence[bytes], skills: Sequence[tuple[str, bytes]]
    ) -> Knowledge:
        """Stored rows as arrays. An empty row is a new student, or the named skill unpractised."""
        student_rows = [stored or self._new_student for stored in students]
        row = self.bundle.skills.row
        skill_rows = [stored or self._new_skills[row(name)] for name, stored in skills]
        return Knowledge(
            rows_from_bytes(student_rows, np.float32, self._start.students.shape[1]),
            rows_from_bytes(skill_rows, np.float64, self._start.skills.shape[1]),
        )

    def play(self, students: Sequence[bytes]) -> Floats:
        """Stored rows of the post-test model as a matrix."""
        rows = [stored or self._new_play for stored in students]
        return rows_from_bytes(rows, np.float32, len(self._new_play) // np.float32().itemsize)

    def outlook(self, knowledge: Knowledge, skills: Ints, practice: Practice) -> ModelOutlook:
        return ModelOutlook(self.model, self._calibration, knowledge, skills, practice)
