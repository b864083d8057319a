"""Prints a prediction that KServe's SDK has asked for. The arguments are the model's URL and the Host header."""

import asyncio
import json
import sys

from kserve import InferenceRESTClient

url, host = sys.argv[1:]
request = {"instances": [[6.8, 2.8, 4.6, 1.4]]}
print(json.dumps(asyncio.run(InferenceRESTClient().infer(url, request, "iris", headers={"Host": host}))))
