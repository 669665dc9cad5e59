"""The JavaScript client as a package: installed from the checkout, typed, and run by Node."""

import json
import subprocess
from pathlib import Path

import pytest

from learnstream import web
from tests.web.gateways import embedded

PACKAGE = Path(web.__file__).parent / "client"
GAME = """
import { Learnstream, LearnstreamError } from "learnstream-client";

const ada = new Learnstream({ gateway: "ADDRESS", student: "ada" });
const stop = ada.follow(({ skill, reason }) => console.error(skill.length, reason));
const candidates = [{ item: "q1", skills: ["slope"] }];
const { item, skills } = await ada.next({ candidates }, { at: new Date() });
const { status } = await ada.answer({ item, skills, correct: true });
const [{ predicted }] = await ada.predict(candidates);
// @ts-expect-error: the field is `skills`.
const refusal = await ada.answer({ skill: "slope", correct: true }).catch((error) => error);
const refused = refusal instanceof LearnstreamError && refusal.status;
console.log(JSON.stringify([item, status, predicted > 0, refused, (await ada.state()).seq]));
stop();
"""


def run(project, *command):
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("game")
    (folder / "package.json").write_text('{"type": "module"}')
    run(folder, "npm", "install", "--offline", "--no-audit", "--install-links", PACKAGE)
    return folder


def test_a_game_in_node_plays_and_then_exits(project, tmp_path):
    with embedded(tmp_path) as api:
        (project / "game.js").write_text(GAME.replace("ADDRESS", api.address))
        assert json.loads(run(project, "node", "game.js")) == ["q1", "applied", True, 422, 1]


def test_its_types_accept_that_game_and_catch_its_misspelt_field(project):
    (project / "typed.ts").write_text(GAME)
    run(
        project,
        "tsc",
        "--strict",
        "--noEmit",
        "--target",
        "es2022",
        "--module",
        "node16",
        "typed.ts",
    )
