"""A chat API in the style of OpenAI's. Each word after the first waits for a request to /next."""

import asyncio
import json

from fastapi import FastAPI
from fastapi.responses import StreamingResponse

app = FastAPI()
permits = asyncio.Semaphore(1)


@app.post("/v1/chat/completions")
async def complete(request: dict):
    async def events():
        for word in request["messages"][-1]["content"].split():
            await permits.acquire()
            choice = {"index": 0, "delta": {"content": word.upper()}}
            yield f"data: {json.dumps({'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n"
        yield "data: [DONE]\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


@app.post("/next")
async def allow_next_word():
    permits.release()
