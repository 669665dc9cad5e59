"""Only a rebuild changes the models and settings that serve."""

import pytest

from learnstream.engine.engine import Engine
from learnstream.journal.rebuild import check_active, check_courses_kept, describe
from learnstream.schemas.errors import InputError, OperationError
from tests.engine.helpers import bkt_bundle, engine_for


def test_another_policy_is_refused_with_the_flag_that_differs():
    active = describe(Engine())
    check_active(active, Engine())
    with pytest.raises(OperationError, match=r"--attempt-limit is 50, not 20.*rebuild"):
        check_active(active, engine_for(attempt_limit=20))


def test_a_switch_that_drops_a_course_names_it():
    engine = engine_for(bkt_bundle(0.2, 0.1, 0.2, 0.1))
    check_courses_kept(["default"], engine)
    with pytest.raises(InputError, match=r"'maths'.*--drop-courses"):
        check_courses_kept(["default", "maths"], engine)
