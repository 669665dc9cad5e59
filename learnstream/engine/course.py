"""What serves a course: one bundle, under one predictor and one policy."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from learnstream.engine.batch import BatchBuilder
from learnstream.engine.state import StudentState
from learnstream.engine.state_table import InitialRows
from learnstream.models.arrays import Floats, rows_from_bytes, rows_to_bytes
from learnstream.models.bundle import BEST, Bundle, starter_bundle
from learnstream.models.bundle_files import bundle_id
from learnstream.models.online.model import new_skill
from learnstream.models.online.parameters import SharedParameters
from learnstream.models.posttest.paper import UNTAUGHT, Taught
from learnstream.schemas.errors import InputError
from learnstream.schemas.identity import StudentKey
from learnstream.tutoring.policies.policy import Policy


class Course:
    """The models that serve a course, and the rows with which they start a student."""

    def __init__(self, bundle: Bundle, predictor: str, policy: Policy, learns: bool = True) -> None:
        self.bundle, self.policy, self.learns = bundle, policy, learns
        self.id = bundle_id(bundle)
        self.model = bundle.predictor(predictor)
        self.calibration = bundle.forecasts.get(predictor)
        self.online = bundle.online_model() if predictor == BEST else None
        self.prior = self.online.prior if self.online else None
        self.starter_leads = bool(self.online and self.online.layer.alone)
        self.reads_trained_models = not self.starter_leads or bundle.starter_share > 0

        start = self.model.start(1, np.arange(bundle.skills.rows))
        if policy.needs_mastery and self.model.mastery(start) is None:
            raise InputError(
                f"the {policy.settings.policy} policy needs BKT, "
                f"which the bundle for course {bundle.course!r} lacks"
            )
        self.is_calibrated = self.calibration is not None or self.starter_leads
        self.play_models = {name: one.play for name, one in bundle.tests.items() if one.play}
        """By test. A student's `play` has a row for each, all as wide as the widest."""
        models = [bundle.posttest] if bundle.posttest else self.play_models.values()
        plays = [model.start().tobytes() for model in models]
        self._initial = InitialRows(
            self.id,
            b"".join(row.ljust(max(map(len, plays)), b"\0") for row in plays),
            start.students.tobytes(),
            rows_to_bytes(start.skills) if self.reads_trained_models else (),
            self.online.new_student if self.online else b"",
            new_skill(),
        )

    def builder(
        self, name: str, states: Mapping[StudentKey, StudentState], journalled: bool = False
    ) -> BatchBuilder:
        """A new batch builder over these states. The starter serves courses of many names."""
        return BatchBuilder(name, self.bundle, self._initial, states, journalled)

    def taught(self, shared: SharedParameters | None, test: str) -> Taught:
        """What results have taught about the test, in training and since."""
        if shared and test in shared.tests:
            return shared.tests[test]
        return self.bundle.tests[test].taught if test in self.bundle.tests else UNTAUGHT

    def play(self, students: Sequence[bytes]) -> Floats:
        """Stored rows of the post-test model as a matrix."""
        new = self._initial.play
        rows = [stored or new for stored in students]
        return rows_from_bytes(rows, np.float32, len(new) // np.float32().itemsize)


class Courses:
    """The courses that an engine serves: each bundle's own, and with the starter all others."""

    def __init__(
        self,
        bundles: Iterable[Bundle],
        predictor: str,
        policy: Policy,
        own_policies: Mapping[str, Policy],
        learn: bool,
    ) -> None:
        self.courses: dict[str, Course] = {}
        self._starter: Course | None = None
        starter = starter_bundle()
        for bundle in list(bundles) or [starter]:
            if bundle_id(bundle) == bundle_id(starter):
                self._starter = Course(bundle, predictor, policy, learn)
            elif bundle.course in self.courses:
                raise InputError(f"two bundles are for course {bundle.course!r}; give one")
            else:
                own = own_policies.get(bundle.course, policy)
                self.courses[bundle.course] = Course(bundle, predictor, own, learn)
        self._named = dict(self.courses)
        for name in sorted(own_policies.keys() - self.courses.keys()):
            if not self._starter:
                raise InputError(f"a policy is given for a course, but {self.why_not(name)}")
            self._named[name] = Course(starter, predictor, own_policies[name], learn)

    def serves(self, course: str) -> bool:
        return self._starter is not None or course in self.courses

    def why_not(self, course: str) -> str:
        """The words for a course that is not served."""
        served = ", ".join(map(repr, self.courses))
        return f"no bundle serves course {course!r}; there are bundles for {served}"

    def course(self, name: str) -> Course:
        """What serves this course; `InputError` if nothing does."""
        course = self._named.get(name, self._starter)
        if course is None:
            raise InputError(self.why_not(name))
        return course
