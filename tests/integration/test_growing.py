"""The guide from a pilot to many schools, run in one shell as it is written."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx

from deploy.stack.server import free_port
from tests.support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]


def test_the_guide_ends_with_both_courses_and_the_student_on_a_cluster(stack, tmp_path):
    folder, log = shutil.copytree(ROOT / "examples/arithmetic", tmp_path / "own"), tmp_path / "log"
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/growing.md").read_text(), re.S))
    port, worker_port = free_port(), free_port()
    ours = {
        "127.0.0.1:8000": f"127.0.0.1:{port}",
        "127.0.0.1:9470": f"127.0.0.1:{worker_port}",
        "127.0.0.1:9092": stack.settings["kafka"],
        "redis://127.0.0.1:6379": stack.settings["redis"],
    }
    script = re.sub("|".join(ours), lambda found: ours[found[0]], script)
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "LEARNSTREAM_PREFIX": stack.prefix,
        "LEARNSTREAM_PORT": str(port),
        "LEARNSTREAM_HTTP_PORT": str(worker_port),
        "LEARNSTREAM_WAIT_SECONDS": "100",
        "no_proxy": "127.0.0.1",
    }
    with log.open("w") as output:
        command = ["bash", "-exc", f'{script}echo "$PLAYER $SERVER" > tokens']
        shell = subprocess.Popen(
            command, cwd=folder, env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        assert shell.wait() == 0, log.read_text()
        assert "items added: '12 + 9'" in log.read_text()
        player, server = (folder / "tokens").read_text().split()
        (lee,) = re.findall(r"#token=(\S+)", log.read_text())

        def get(path, token):
            url, headers = (
                f"http://127.0.0.1:{port}/v1/{path}",
                {"Authorization": f"Bearer {token}"},
            )
            return httpx.get(url, headers=headers, timeout=120, trust_env=False)

        stack.settle()
        wait_until(stack.caught_up, log.read_text)
        student = get("courses/maths/students/s1", player).json()
        assert (student["group"], student["skills"]["adding"]["attempts"]) == ("south|7b", 1)
        assert get("courses/maths", server).json()["items"][-1]["item"] == "12 + 9"
        science = get("courses/science", server).json()
        assert (len(science["items"]), science["prerequisites"]) == (2, [])
        assert get("courses/maths/students/s1", lee).status_code == 401
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
