"""The measurements, by name and in the order in which they run. All use default settings."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.accuracy import cost, learning
from benchmarks.accuracy.course_tests import course_test
from benchmarks.accuracy.data import ANSWER_SETS, BUILD, STUDIES, WITH_TOTALS, events
from benchmarks.accuracy.results import Result
from learnstream.engine.engine import Engine
from learnstream.evaluation import paper
from learnstream.evaluation.drawing import write_plots
from learnstream.evaluation.expops import Prescription
from learnstream.evaluation.findings import answer_findings, posttest_findings
from learnstream.evaluation.held_out import HeldOutAnswers, HeldOutPostTest
from learnstream.evaluation.plays import events_of
from learnstream.evaluation.scores import score_policy
from learnstream.evaluation.stopping_plots import (
    BARELY_LEARNED,
    StoppingStudy,
    correlation,
)
from learnstream.models.bundle import Bundle
from learnstream.schemas.settings import EngineSettings, PolicySettings
from learnstream.schemas.training import TrainSettings
from learnstream.training import pipeline
from learnstream.training.metrics import Bootstrap
from learnstream.training.serving import practised, serve_log

LOOKAHEADS = (1, 2, 4)
BKT_OPTIONS = {"forgetting": {"bkt_forgetting": True}, "per item": {"bkt_per_item": True}}

Adding = Callable[[HeldOutPostTest, paper.PaperSplit, int], None]


def answers(name: str) -> Result:
    held = HeldOutAnswers(EngineSettings())
    held.add(cost.trained(name), events(name, "test"))
    return answer_findings(held, Bootstrap()).model_dump()


def bkt_options(name: str) -> Result:
    training, test, aucs = events(name, "train"), events(name, "test"), {}
    for option, flags in BKT_OPTIONS.items():
        bundle, _ = pipeline.train(training, settings=TrainSettings(only="bkt", **flags))
        aucs[option] = learning.auc_of(Engine([bundle], predictor="bkt"), test)
    return aucs


def stopping() -> Result:
    bundle, _ = pipeline.train(events("algebra05", "train"), settings=TrainSettings(only="bkt,pfm"))
    study = StoppingStudy.of(bundle, bundle.skills.names, PolicySettings())
    write_plots(study.plots(study.middle_skill()), BUILD / "stopping")
    assert study.pfm is not None
    chosen = {
        "All": np.ones_like(study.degenerate),
        "Not degenerate": ~study.degenerate,
        f"Not degenerate, learn ≥ {BARELY_LEARNED}": ~study.degenerate & ~study.barely_learned,
    }
    return {
        "skills": {
            name: {
                "count": int(own.sum()),
                "means": [one[own].mean() for one in (study.mastery, study.similarity, study.pfm)],
                "policies": correlation(study.mastery[own], study.similarity[own]),
                "models": correlation(study.similarity[own], study.pfm[own]),
            }
            for name, own in chosen.items()
        },
        "lookahead": [
            _looking_ahead(bundle, model, n) for model in ("bkt", "pfm") for n in LOOKAHEADS
        ],
    }


def _looking_ahead(bundle: Bundle, predictor: str, questions: int) -> Result:
    policy = PolicySettings(policy="similarity", lookahead=questions)
    prescription = Prescription(bundle, predictor, policy)
    expops = np.array([prescription.expected(skill).expops for skill in bundle.skills.names])
    engine = Engine([bundle], predictor=predictor, policy=policy)
    pairs = practised(serve_log(engine, events("algebra05", "test"))).pairs
    return {
        "predictor": predictor,
        "questions": questions,
        "median_expops": float(np.median(expops)),
        "at_once": int((expops == 0).sum()),
        "logs": score_policy(pairs, Bootstrap(resamples=0)).model_dump(),
    }


def posttest(study: str, add: Adding) -> Result:
    """Repeats show their own spread, so only a study without them is bootstrapped."""
    repeats, findings = STUDIES[study](), []
    for number, splits in enumerate(repeats):
        held = HeldOutPostTest(splits[0].sheet)
        for students in splits:
            add(held, students, number)
        bootstrap = Bootstrap() if len(repeats) == 1 else Bootstrap(resamples=0)
        findings.append(posttest_findings(held, bootstrap).model_dump())
    return {"repeats": findings}


def _baselines(held: HeldOutPostTest, students: paper.PaperSplit, _repeat: int) -> None:
    held.add_baselines(students.training, students.held_out, students.settings.seed)


def _served(held: HeldOutPostTest, students: paper.PaperSplit, _repeat: int) -> None:
    """Of the skill models, the forecast reads only BKT, so the others are not fitted."""
    played = list(events_of(students.training))
    skilled = any(event.type == "response" and event.skills for event in played)
    only = "bkt,posttest" if skilled else "posttest"
    settings = students.settings.model_copy(update={"only": only})
    sheet = paper.only_students(students.sheet, students.training)
    bundle, _ = pipeline.train(played, posttest=sheet, settings=settings)
    held.add_served(bundle, students.held_out)


def _served_jo_wilder(held: HeldOutPostTest, students: paper.PaperSplit, _repeat: int) -> None:
    held.add_served(cost.trained("jo-wilder"), students.held_out)


def _variants(held: HeldOutPostTest, students: paper.PaperSplit, _repeat: int) -> None:
    for name in paper.variants_for(students.sheet):
        held.add_variant(students, name)


def _variants_and_item_counts(
    held: HeldOutPostTest, students: paper.PaperSplit, repeat: int
) -> None:
    _variants(held, students, repeat)
    held.add_item_counts(students, repeat)


PARTS: dict[str, Callable[[], Result]] = {
    **{f"train.{name}": partial(cost.train, name) for name in (*ANSWER_SETS, "jo-wilder", "epm")},
    **{f"tenth.{name}": partial(cost.train_on_a_tenth, name) for name in ("statics", "jo-wilder")},
    **{f"answers.{name}": partial(answers, name) for name in ANSWER_SETS},
    **{f"bkt.{name}": partial(bkt_options, name) for name in ANSWER_SETS},
    **{f"starter.{name}": partial(learning.starter, name) for name in ANSWER_SETS},
    **{f"learning.{name}": partial(learning.against_frozen, name) for name in ANSWER_SETS},
    "closed-loop": learning.closed_loop,
    "delays": learning.delays,
    "course-test": course_test,
    "flashcards": learning.flashcards,
    "stopping": stopping,
    **{f"baselines.{study}": partial(posttest, study, _baselines) for study in WITH_TOTALS},
    **{f"served.{study}": partial(posttest, study, _served) for study in STUDIES},
    "served.jo-wilder": partial(posttest, "jo-wilder", _served_jo_wilder),
    "variants.jo-wilder": partial(posttest, "jo-wilder", _variants),
    "variants.jo-wilder-181": partial(posttest, "jo-wilder-181", _variants_and_item_counts),
    "variants.simulated": partial(posttest, "simulated", _variants),
}
