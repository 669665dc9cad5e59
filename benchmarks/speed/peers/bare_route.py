"""A FastAPI route that commits what it is sent as one SQLite row, as durably as `serve` does."""

import json
import sqlite3
import sys
from typing import Any

import uvicorn
from fastapi import FastAPI


def main(port: str, path: str) -> None:
    database = sqlite3.connect(path, check_same_thread=False)
    database.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;"
        "CREATE TABLE events (event TEXT)"
    )
    app = FastAPI()

    @app.post("/v1/events")
    def post(event: dict[str, Any]) -> dict[str, str]:
        with database:
            database.execute("INSERT INTO events VALUES (?)", [json.dumps(event)])
        return {"status": "applied"}

    uvicorn.run(app, port=int(port), log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:3])
