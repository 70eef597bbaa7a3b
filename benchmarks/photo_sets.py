"""What the photo benchmarks share: the sets, their masks, and the peers on cached features."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

import mlml_keras as mlml
from benchmarks.harness import DATA, load_features
from mlml_keras.backbones.extraction import feature_blocks
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.backbones.precision_check import with_precision
from mlml_keras.backbones.pretrained import DEFAULT_BACKBONE, TEXT_BACKBONE
from mlml_keras.backbones.text import embed_texts

SETS = ("voc2007", "coco_stuff", "aerial", "scenes")
MASKS = (0, 1, 2)
FIFTY_PHOTOS, ONE_POSITIVE, THREE_POSITIVES = "50 photos", "one a photo", "three a tag"

type Known = float | str


@cache
def photos(name: str, split: str, count: int | None = None) -> mlml.LabelledData:
    """A set's "train" or "test" photos, or the first `count` of them."""
    table = "trainval" if (name, split) == ("voc2007", "train") else split
    data = mlml.read(DATA / name / f"{table}.csv")
    return data.take(np.arange(len(data))[:count])


def masked(data: mlml.LabelledData, known: Known, seed: int) -> mlml.LabelledData:
    """Keep each label with probability `known`, or 50 photos' labels, or some positives only."""
    labels, rng = np.asarray(data.labels), np.random.default_rng(seed)
    if not isinstance(known, str):
        return replace(data, labels=mlml.hide_labels(labels, known_share=known, seed=seed))
    draws = (labels == 1) * rng.random(labels.shape)
    kept = {
        FIFTY_PHOTOS: rng.permutation(len(labels))[:, None] < 50,
        ONE_POSITIVE: (draws == draws.max(axis=1, keepdims=True)) & (labels == 1),
        THREE_POSITIVES: (draws >= np.sort(draws, axis=0)[-3]) & (labels == 1),
    }
    return replace(data, labels=np.where(kept[known], labels, np.nan))


@cache
def photo_vectors(backbone: str, name: str, split: str, count: int | None = None) -> np.ndarray:
    """The backbone's vector for the whole photo, and its mean region or patch, side by side."""
    if (backbone, name) == (DEFAULT_BACKBONE, "voc2007"):
        return load_features("voc-dinov2", split)[0][:count]
    extractor = with_precision(_extractor(backbone), "auto", photos(name, "train"))
    blocks = feature_blocks(extractor, photos(name, split, count), cached=True)
    wholes = (block.features.wholes for block in blocks)
    return np.vstack([np.hstack([rows[:, 0], rows[:, 1:].mean(axis=1)]) for rows in wholes])


def stock_zero_shot(name: str, count: int | None) -> np.ndarray:
    """The cosines of SigLIP 2's embeddings of the test photos and of its makers' prompt."""
    tags = (tag.replace("_", " ").replace("-", " ") for tag in photos(name, "test").tags)
    texts = embed_texts(TEXT_BACKBONE, [f"This is a photo of {tag}." for tag in tags])
    return photo_vectors(TEXT_BACKBONE, name, "test", count)[:, : texts.shape[1]] @ texts.T


def linear_probe(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Test probabilities of one logistic regression a tag, with C chosen by 3-fold validation."""
    mean, scale = train.mean(axis=0), train.std(axis=0) * np.sqrt(train.shape[1])
    train, test = (train - mean) / scale, (test - mean) / scale
    columns = []
    for tag in labels.T:
        positive_only = not (tag == 0).any()
        known = ~np.isnan(tag) | positive_only
        targets = np.nan_to_num(tag[known])
        if not targets.any():
            columns.append(np.full(len(test), 1 / len(targets)))
            continue
        model = LogisticRegression(C=100)
        if targets.sum() >= 3:
            model = LogisticRegressionCV(Cs=np.logspace(0, 3, 7), cv=3, scoring="neg_log_loss")
        with warnings.catch_warnings(action="ignore"):
            columns.append(model.fit(train[known], targets).predict_proba(test)[:, 1])
    return np.stack(columns, axis=1)


@cache
def _extractor(backbone: str) -> Extractor:
    return Extractor(mlml.frozen_backbone(backbone), detail=1)
