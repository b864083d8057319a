"""A predictor that knows an iris by its petals' length, and a transformer that names the species."""

import os

from kserve import Model, ModelServer, model_server

SPECIES = ["setosa", "versicolor", "virginica"]


class Predictor(Model):
    def predict(self, payload, headers=None):
        classes = [(petal > 2.5) + (petal > 4.8) for _, _, petal, _ in payload["instances"]]
        return {"predictions": classes, "revision": os.environ.get("K_REVISION")}


class Transformer(Model):
    def postprocess(self, result, headers=None):
        return {**result, "predictions": [SPECIES[each] for each in result["predictions"]]}


if __name__ == "__main__":
    # KServe gives a transformer the predictor's address.
    arguments, _ = model_server.parser.parse_known_args()
    model = Transformer("iris") if arguments.predictor_host else Predictor("iris")
    model.ready = True
    ModelServer().start([model])
