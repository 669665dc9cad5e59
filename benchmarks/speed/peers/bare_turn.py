"""The two routes of a player's turn in bare FastAPI: they parse the bodies and store nothing."""

import sys
from typing import Any

import uvicorn
from fastapi import FastAPI

app = FastAPI()


@app.post("/v1/events")
async def post(event: dict[str, Any]) -> dict[str, str]:
    return {"status": "applied"}


@app.post("/v1/courses/{course}/students/{student_id}/next")
async def choose_next(course: str, student_id: str, asked: dict[str, Any]) -> dict[str, str]:
    return {"item": "item-0"}


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), http="httptools", loop="uvloop", log_level="warning")
