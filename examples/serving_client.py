"""Tag photos with a model in TF Serving, over REST or gRPC.

python examples/serving_client.py NAME photo.jpg ... [--server HOST:PORT] [--grpc]
"""

import argparse
import base64
import json
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

Scores = dict[str, float]

TIMEOUT_SECONDS = 60


def tag_over_rest(server: str, model: str, photos: list[bytes]) -> list[Scores]:
    """Each photo's likeliest tags. This needs only the standard library."""
    instances = [{"image_bytes": {"b64": base64.b64encode(photo).decode()}} for photo in photos]
    request = urllib.request.Request(
        f"http://{server}/v1/models/{urllib.parse.quote(model)}:predict",
        json.dumps({"signature_name": "top_k", "instances": instances}).encode(),
        {"Content-Type": "application/json"},
    )
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            rows = json.load(response)["predictions"]
    except urllib.error.HTTPError as refusal:
        raise SystemExit(json.load(refusal)["error"]) from None
    return [dict(zip(row["tags"], row["probabilities"], strict=True)) for row in rows]


def tag_over_grpc(server: str, model: str, photos: list[bytes]) -> list[Scores]:
    """The same without base64. This needs the tensorflow-serving-api package."""
    import grpc
    import tensorflow as tf
    from tensorflow_serving.apis.predict_pb2 import PredictRequest
    from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

    request = PredictRequest(
        model_spec={"name": model, "signature_name": "top_k"},
        inputs={"image_bytes": tf.make_tensor_proto(photos)},
    )
    try:
        with grpc.insecure_channel(server) as channel:
            outputs = PredictionServiceStub(channel).Predict(request, TIMEOUT_SECONDS).outputs
    except grpc.RpcError as refusal:
        raise SystemExit(refusal.details()) from None
    tags, probabilities = (tf.make_ndarray(outputs[name]) for name in ("tags", "probabilities"))
    return [
        dict(zip(map(bytes.decode, names), values.tolist(), strict=True))
        for names, values in zip(tags, probabilities, strict=True)
    ]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Tag photos with a model in TF Serving.")
    parser.add_argument("model", help="the name of the export's folder")
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--server", help="default: localhost:8501, or localhost:8500 for gRPC")
    parser.add_argument("--grpc", action="store_true")
    args = parser.parse_args(argv)

    tag, port = (tag_over_grpc, 8500) if args.grpc else (tag_over_rest, 8501)
    photos = [path.read_bytes() for path in args.photos]
    results = tag(args.server or f"localhost:{port}", args.model, photos)
    for path, scores in zip(args.photos, results, strict=True):
        print(f"{path}: " + ", ".join(f"{name} {score:.2f}" for name, score in scores.items()))


if __name__ == "__main__":
    main()
