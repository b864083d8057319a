from fastapi import FastAPI

app = FastAPI()


@app.get("/stock")
def stock():
    return {"apples": 6 * 7}
