"""The folder's copy of the models that it serves.

With it a running server follows a rebuild, and `amend` needs no `--model`.
"""

from pathlib import Path
from sqlite3 import Connection
from tempfile import TemporaryDirectory

from learnstream.engine.bundle_files import load_bundle, save_bundle
from learnstream.engine.engine import Engine
from learnstream.runtime.sqlite.database import read_fact, write_fact
from learnstream.schemas.errors import OperationError
from learnstream.schemas.settings import PolicySettings


def save_engine(db: Connection, engine: Engine, folder: Path) -> None:
    write_fact(db, "engine", engine.describe())
    write_fact(db, "serving", {})
    db.execute("DELETE FROM bundles")
    for name, course in engine.courses.items():
        with TemporaryDirectory(dir=folder) as scratch:
            save_bundle(course.bundle, Path(scratch))
            files = [(name, file.name, file.read_bytes()) for file in Path(scratch).iterdir()]
        db.executemany("INSERT INTO bundles VALUES (?, ?, ?)", files)


def load_engine(db: Connection, folder: Path) -> Engine:
    if read_fact(db, "serving") is None:
        raise OperationError(
            f"{folder} has no copy of its models yet; start `learnstream serve` on it once"
        )
    description, bundles = read_fact(db, "engine"), []
    for name in description["bundles"]:
        files = db.execute("SELECT file, content FROM bundles WHERE course = ?", [name])
        with TemporaryDirectory(dir=folder) as scratch:
            for file, content in files:
                (Path(scratch) / Path(file).name).write_bytes(content)
            bundles.append(load_bundle(Path(scratch)))
    policy = PolicySettings(**description["policy"])
    return Engine(bundles, predictor=description["predictor"], policy=policy)
