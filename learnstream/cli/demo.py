"""`learnstream demo`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from learnstream.cli.messages import say
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.web.settings import TokenSettings

if TYPE_CHECKING:
    from learnstream.web.demo.lesson import Lesson

_PLAYERS, _SAMPLED = 48, 181
_TOKEN_SECONDS = 24 * 3600


def demo(
    tokens: TokenSettings,
    headless: Annotated[
        bool, typer.Option("--headless", help="Play to the end at once, and print a summary.")
    ] = False,
    students: Annotated[
        int | None,
        typer.Option(min=1, max=5000, help=f"Default: {_PLAYERS}, or {_SAMPLED} in the samples."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 0,
    write_samples: Annotated[
        Path | None, typer.Option(help="Only write a simulated class's logs here, for `train`.")
    ] = None,
    gateway: Annotated[
        str | None, typer.Option(help="Play against this running gateway, by its address.")
    ] = None,
    link: Annotated[
        str | None, typer.Option(help="The address of --gateway in a browser, if it differs.")
    ] = None,
) -> None:
    """Open the class page on a simulated class that plays live. Needs nothing else installed."""
    import asyncio

    if write_samples:
        _write_samples(write_samples, students or _SAMPLED)
    elif gateway:
        secret = tokens.token_secret
        asyncio.run(_visit(gateway, link or gateway, secret, students or _PLAYERS, headless))
    else:
        _host(port, students or _PLAYERS, headless)


def _write_samples(folder: Path, students: int) -> None:
    from shlex import quote

    from learnstream.simulation import simulate_class, write_class

    # Not the live class's seed: its bundle is trained on these files, and must not have met it.
    files = write_class(simulate_class(students, seed=1, steps=220), folder)
    events, profile, posttest = (quote(str(file)) for file in files)
    say("Wrote a simulated class. Train on it with:")
    say(f"  learnstream train {events} --profile {profile} --posttest {posttest} --out model")


def _host(port: int, students: int, headless: bool) -> None:
    import asyncio
    import sys
    import threading
    import webbrowser
    from tempfile import TemporaryDirectory

    from threadpoolctl import threadpool_limits

    from learnstream.engine.engine import Engine
    from learnstream.formats.live import Rules
    from learnstream.hosts.sqlite.host import EmbeddedHost
    from learnstream.models.bundle_files import load_bundle
    from learnstream.tutoring.contents import COMMON, CourseItem
    from learnstream.tutoring.editing import Flags, read_course
    from learnstream.web.demo import BUNDLE, ITEM_SKILLS, LESSON_OVER, UNIT_TEST, DemoSettings
    from learnstream.web.server import run_gateway

    settings = DemoSettings(port=port)

    async def teach(address: str) -> None:
        if not headless and sys.stderr.isatty():
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        lesson = await _visit(address, address, None, students, headless)
        await asyncio.to_thread(_sit_the_test, address, lesson)
        if not headless:
            settings.notice = LESSON_OVER
            say("The lesson is over. The page stays up until you press Ctrl-C.")
            await lesson.play_on()

    items = tuple((name, CourseItem(skills)) for name, skills in ITEM_SKILLS.items())
    flags = Flags({COMMON: {"items": items, **read_course({"tests": [UNIT_TEST]})}})
    with TemporaryDirectory(prefix="learnstream-demo-") as folder, threadpool_limits(1):
        host = EmbeddedHost(Engine([load_bundle(BUNDLE)]), Path(folder), flags)
        asyncio.run(run_gateway(host, settings, Rules(), teach, stop_after=headless))


def _sit_the_test(address: str, lesson: "Lesson") -> None:
    """Post the results, for the class page, and print what the starter would have forecast."""
    from learnstream.in_process import live
    from learnstream.remote import connect
    from learnstream.web.demo import UNIT_TEST

    connect(address).apply(results := lesson.results())
    starter, known = live(), {one.student_id for one in lesson.first_events}
    starter.set_course({"tests": [UNIT_TEST]})
    starter.apply([*lesson.first_events, *(one for one in results if one["student_id"] in known)])
    (check,), first = starter.check(), starter.test(min(known), str(UNIT_TEST["test"]))
    print(
        f"With no training, forecasts for the test missed by {check.overall.error:.1f} marks, and "
        f"{check.overall.coverage:.0%} of scores were within their 80% interval.\n"
        f"For {first.student_id}: {first.explanation}",
        flush=True,
    )


async def _visit(
    address: str, link: str, secret: str | None, students: int, headless: bool
) -> "Lesson":
    import asyncio

    from learnstream.remote import Remote
    from learnstream.web.demo.lesson import Lesson
    from learnstream.web.tokens import Grant, Role, sign, sign_in_link

    def token(role: Role, groups: tuple[str, ...] = ()) -> str | None:
        expires = time.time() + _TOKEN_SECONDS
        grant = Grant(role=role, course=DEFAULT_COURSE, groups=groups, expires=expires)
        return sign(grant, secret) if secret else None

    remote = Remote(address, token("server"))
    lesson = await asyncio.to_thread(Lesson, remote, students, live=not headless)
    if not headless:
        teacher = token("teacher", lesson.groups)
        page = sign_in_link(link, teacher) if teacher else link
        say(f"A simulated class of {students} is playing at {page}")
    await lesson.play()
    print(lesson.summary(), flush=True)
    return lesson
