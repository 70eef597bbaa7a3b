"""Whole processes from VOC's photos at 10% known to a model, beside PyTorch and a linear probe."""

import argparse
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.backbone_speed import PEER, TRIAL_PHOTOS
from benchmarks.harness import DATA, print_table, process_seconds, timed
from benchmarks.photo_sets import linear_probe
from mlml_keras.backbones.pretrained import TEXT_BACKBONE

TABLE = DATA / "voc2007" / "trainval-10.csv"


def peer_seconds(table: pd.DataFrame, folder: Path, peer: list[str]) -> float:
    """SigLIP 2 in the faster precision, then `LogisticRegressionCV` for each tag."""

    def embed(dtype: str, photos: str) -> float:
        command = [*peer, PEER, TEXT_BACKBONE, dtype, photos, "features.npy"]
        return float(subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL))

    for name, count in {"trial": TRIAL_PHOTOS, "all": None}.items():
        (folder / name).mkdir()
        for number, photo in enumerate(table.index[:count]):
            (folder / name / f"{number:06}.jpg").symlink_to(TABLE.parent / photo)
    dtype = min(("float32", "bfloat16"), key=partial(embed, photos="trial"))
    seconds = timed(partial(embed, dtype, "all"))[1]
    features = np.load(folder / "features.npy")
    return seconds + timed(partial(linear_probe, features, table.to_numpy(), features[:1]))[1]


def rows(folder: Path, count: int | None, peer: list[str]) -> Iterator[dict[str, object]]:
    table = pd.read_csv(TABLE, index_col=0)[:count]
    theirs = peer_seconds(table, folder, peer)
    yield {"run": "PyTorch and a probe", "seconds": theirs, "share of the peer's": 1.0}

    train = "-m", "mlml_cli", "train", "labels.csv", "--images", TABLE.parent, "--out", "model"
    for row, name in enumerate(("from an empty cache", "after a label edit")):
        table.iloc[row, 0] = 1
        table.to_csv(folder / "labels.csv")
        ours = process_seconds(*train, folder=str(folder))
        yield {"run": name, "seconds": ours, "share of the peer's": ours / theirs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, help="how many (all 5,011)")
    parser.add_argument("--peer", default="uv run --script", help="a Python that has the peer")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print_table(rows(Path(folder), arguments.photos, shlex.split(arguments.peer)))


if __name__ == "__main__":
    main()
