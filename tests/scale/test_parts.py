from dataclasses import replace

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlml_keras as mlml
from data_pipelines.datasets.batches import shuffled
from data_pipelines.labels.batches import Strips
from data_pipelines.labels.convention import known_cells, targets_and_weights
from data_pipelines.labels.sparse import SparseLabels
from mlml_keras.layers.positions import split_positions
from mlml_keras.metrics import exact
from mlml_keras.objective.chosen_cells import chosen_logits
from mlml_keras.training import readable_rows
from mlml_keras.training.head import should_stream
from tests.support.photos import tiny_backbone, write_photos


def as_sparse(labels):
    return SparseLabels.from_cells(*known_cells(labels), labels.shape)


@pytest.fixture
def labels():
    """Rows with from none to all of their labels known."""
    rng = np.random.default_rng(0)
    labels = (rng.random((2500, 60)) < 0.3).astype(np.float32)
    labels[rng.random(labels.shape) > rng.random((2500, 1)) ** 3] = np.nan
    return labels


def summed_cells(strips, draw, shape):
    """The targets and weights that one pass over the strips gives each cell."""
    units = np.arange(len(strips.rows))
    batch = strips.batch(units, np.full_like(units, draw))
    totals = np.zeros((2, *shape))
    for total, part in zip(totals, targets_and_weights(*batch[1:]), strict=True):
        np.add.at(total, (strips.rows[:, None], batch.tags), part)
    return totals


def test_strips_hold_each_known_cell_once_and_unknown_ones_at_their_weight_on_average(labels):
    unknown_weight = np.where(np.arange(60) < 40, 0.25, 0).astype(np.float32)
    strips = Strips(as_sparse(labels), np.arange(len(labels)), unknown_weight)
    passes = [summed_cells(strips, draw, labels.shape) for draw in range(40)]
    assert len(strips.rows) > len(labels)
    assert_allclose(np.mean(passes, axis=0), targets_and_weights(labels, unknown_weight))


def test_a_shuffle_of_a_large_file_reads_few_runs_at_a_time():
    order = shuffled(100_000, 2**16, np.random.default_rng(0))  # 6 GB, in runs of 4 records.
    assert_array_equal(np.sort(order), np.arange(100_000))
    assert len(np.unique(order[:8192] // 4)) == 2048
    assert abs(np.corrcoef(order, np.arange(100_000))[0, 1]) < 0.03


@pytest.mark.parametrize("shape", [(9, 8), (17, 8), (8,)])
def test_chosen_logits_are_the_heads_logits_at_those_cells(shape):
    rng, head = np.random.default_rng(0), mlml.MLMLHead(20)
    features, tags = rng.standard_normal((5, *shape), np.float32), rng.integers(0, 20, (5, 3))
    head.build(features.shape)
    for weight in head.trainable_weights:
        weight.assign(rng.standard_normal(weight.shape))
    parts = (
        *split_positions(features),
        head.bias,
        [kernel.numpy().T for kernel in head.kernels],
        tags,
    )
    expected = np.take_along_axis(np.asarray(head(features)), tags, axis=1)
    assert_allclose(chosen_logits(*parts, sharpness=head.sharpness), expected, atol=1e-5)


def test_evaluating_sparse_labels_in_blocks_gives_the_exact_metrics(labels, monkeypatch):
    features = np.round(np.random.default_rng(1).normal(np.nan_to_num(labels)))  # With ties.
    backbone = keras.Sequential([keras.Input((60,)), keras.layers.Identity()])
    tagger = mlml.Tagger(backbone, range(60), head=mlml.MLMLHead(60, kernel_initializer="identity"))
    data = mlml.LabelledData(np.arange(2500), tagger.tags, as_sparse(labels), features=features)
    monkeypatch.delattr(SparseLabels, "__array__")
    result = mlml.evaluate(tagger, data)
    expected = {
        "examples": 2500,
        "map": exact.mean_average_precision(labels, features),
        "ranking_ap": exact.ranking_average_precision(labels, features),
        "ranking_auc": exact.ranking_auc(labels, features),
        "precision_at_5": exact.precision_at_k(labels, features),
        "recall_at_5": exact.recall_at_k(labels, features),
        "macro_f1": exact.macro_f1(labels, features >= 0),
        "micro_f1": exact.micro_f1(labels, features >= 0),
    }
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    with pytest.raises(mlml.InputError, match="known label"):
        mlml.evaluate(tagger, replace(data, labels=labels * np.nan))


def test_large_features_spill_to_a_file_that_leaves_no_trace(tmp_path, monkeypatch):
    table = write_photos(tmp_path, 30)
    table.index[3].write_bytes(b"")
    data = mlml.LabelledData(np.arange(30), tuple(table), table.to_numpy(), images=table.index)
    tagger = mlml.Tagger(tiny_backbone(), data.tags)
    in_memory, _ = readable_rows.training_features(tagger.extractor, data)
    monkeypatch.setattr(readable_rows, "MOST_FLOATS_IN_MEMORY", 1000)
    monkeypatch.setenv("MLML_CACHE_DIR", str(tmp_path / "cache"))
    mapped, readable = readable_rows.training_features(tagger.extractor, data)
    assert isinstance(mapped.rows, np.memmap)
    assert_array_equal(mapped.rows, in_memory.rows)
    assert_array_equal(readable.ids, np.delete(np.arange(30), 3))
    assert all(path.name.startswith("arrays-") for path in (tmp_path / "cache").iterdir())


@pytest.mark.parametrize(
    ("rows", "tags", "shape", "streams"),
    [
        (5000, 20, (37, 384), False),
        (100_000, 100, (768,), False),
        (100_000, 20, (37, 384), True),
        (100_000, 5000, (256,), True),
    ],
)
def test_large_features_or_many_cells_call_for_streaming(rows, tags, shape, streams):
    data = mlml.LabelledData(np.arange(rows), ("tag",) * tags, np.empty((rows, 0)))
    assert should_stream(data, (len(data), *shape)) == streams
