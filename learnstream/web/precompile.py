"""`python -m learnstream.web.precompile`: compiles the kernels that workers and gateways run.

An image does this as it is built, since a read-only container could not keep the result.
"""

from learnstream.engine.engine import Engine
from learnstream.engine.state import dump_state
from learnstream.hosts.host import Student
from learnstream.models.bundle import starter_bundle
from learnstream.models.bundle_files import load_bundle
from learnstream.schemas.event_structs import ResponseStruct
from learnstream.web.classroom.questions import Questions
from learnstream.web.classroom.summary import ClassLoader
from learnstream.web.demo import BUNDLE

if __name__ == "__main__":
    answer = ResponseStruct(
        event_id="e1", student_id="s1", item="q1", skills=("slope",), correct=True
    )
    for bundle in starter_bundle(), load_bundle(BUNDLE):
        engine = Engine([bundle])
        engine.warm_up()
        (state,) = engine.step({}, [answer]).states.values()
        loader = ClassLoader(engine.course(answer.course), Questions({"q1": answer.skills}))
        loader.add([Student(answer.student_id, dump_state(state))])
    Engine([load_bundle(BUNDLE)], predictor="bkt").warm_up()  # Nothing learns on top of this.
