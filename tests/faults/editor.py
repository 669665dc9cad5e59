"""Someone who keeps changing the course, whatever happens to the servers."""

import asyncio
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import combinations
from random import Random

from learnstream.hosts.opening import Cluster, open_host
from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.simulation import SKILLS
from learnstream.tutoring.editing import read_course

_PAUSE_SECONDS = 2
_RECENT_ITEMS = 40


class Editor:
    """Lists items once they have been answered, retags and retires some, and edits prerequisites.

    `document` is the course as it should be, and `moved` has each item's skills that came or went.
    """

    def __init__(self, installation, seed):
        self.edits, self.moved = Counter(), defaultdict(set)
        self._cluster, self._random = Cluster(installation.kafka, installation.redis), Random(seed)
        self._items = {name: {"item": name, "skills": [name], "retired": False} for name in SKILLS}
        self._answered, self._pairs = {}, set()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_editing, daemon=True)
        self._thread.start()

    @property
    def document(self):
        pairs = [{"skill": later, "requires": earlier} for earlier, later in sorted(self._pairs)]
        return {"items": [*self._items.values()], "prerequisites": pairs}

    @property
    def working(self):
        return self._thread.is_alive() or self._ended.is_set()

    def hear_of(self, item, skill):
        self._answered[item] = skill

    def end(self):
        self._ended.set()
        self._thread.join()

    def _keep_editing(self):
        while not self._ended.is_set():
            self._edit()
            # A change that failed may have been made all the same.
            is_made = False
            while not is_made:
                with suppress(OperationError):
                    is_made = asyncio.run(self._send())
                if self._ended.wait(_PAUSE_SECONDS):
                    break
        with suppress(OperationError):  # The verdict will tell.
            asyncio.run(self._send())

    async def _send(self):
        host = open_host(self._cluster)
        async with host.connected():
            return await host.set_courses({DEFAULT_COURSE: read_course(self.document)})

    def _edit(self):
        random, answered = self._random, self._answered.copy()
        if recent := [name for name in answered if name in self._items][-_RECENT_ITEMS:]:
            self._tag(random.choice(recent), random.sample(SKILLS, random.randint(0, 2)))
            self._items[random.choice(recent)]["retired"] = True
            self.edits.update(["retagged", "retired"])
        for name, skill in answered.items():
            if name not in self._items and random.random() < 0.5:
                self._items[name] = {"item": name, "skills": [], "retired": False}
                self._tag(name, [skill])
                self.edits["listed"] += 1
        self._pairs ^= {random.choice([*combinations(SKILLS, 2)])}
        self.edits["prerequisites"] += 1

    def _tag(self, name, skills):
        self.moved[name] |= {*skills} ^ {*self._items[name]["skills"]}
        self._items[name]["skills"] = skills
