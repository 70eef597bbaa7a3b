import json
import socket
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlml_keras as mlml
from mlml_keras.engines.minibatch.config import DistributionConfig
from mlml_keras.engines.minibatch.distributed import distribution_strategy
from tests.scale import jobs

JOBS = ["streamed", "smoothed", "end_to_end"]
STREAMED_STEPS = 300


def start_cluster(folder, cleanup):
    """Two workers on loopback, with no cache in common."""
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        cluster = {"worker": [f"127.0.0.1:{port.getsockname()[1]}" for port in (one, two)]}
    workers = []
    for index in range(2):
        place = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        workers.append(
            jobs.start(folder, JOBS, cache=f"cache{index}", TF_CONFIG=place, no_proxy="127.0.0.1")
        )
        cleanup.enter_context(workers[-1])
        cleanup.callback(workers[-1].kill)
    return workers


def new_folder(factory):
    jobs.write_table(folder := factory.mktemp("job"))
    return folder


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = new_folder(tmp_path_factory)
    return {name: getattr(jobs, name)(folder) for name in JOBS}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A job whose second worker was killed, and that was then started again."""
    folder = new_folder(tmp_path_factory)
    with ExitStack() as cleanup:
        before = jobs.kill_after(start_cluster(folder, cleanup)[1], 130)
    with ExitStack() as cleanup:
        after = [jobs.steps_of(worker) for worker in start_cluster(folder, cleanup)]
    taggers = {name: mlml.load(folder / name) for name in JOBS}
    return SimpleNamespace(folder=folder, before=before, after=after, taggers=taggers)


def assert_same_weights(tagger, other):
    assert tagger.record["replicas"] == 2
    assert np.abs(other.head.kernel).max() > 1
    for ours, theirs in zip(tagger.get_weights(), other.get_weights(), strict=True):
        assert_allclose(ours, theirs, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("name", ["streamed", "end_to_end"])
def test_two_workers_match_one_process(cluster, alone, name):
    assert_same_weights(cluster.taggers[name], alone[name])


def test_two_workers_with_their_own_graphs_score_like_one_process(cluster, alone):
    test = jobs.RULE.draw(2000, 1.0, seed=2)
    two, one = (mlml.evaluate(run["smoothed"], test)["map"] for run in (cluster.taggers, alone))
    assert one > 0.5
    assert two == pytest.approx(one, abs=0.003)
    assert not np.allclose(alone["smoothed"].head.kernel, alone["streamed"].head.kernel, atol=0.01)


def test_killing_a_worker_loses_at_most_one_checkpoint_interval(cluster):
    assert cluster.after[0] == cluster.after[1]
    repeated = cluster.before + cluster.after[1]["streamed"] - STREAMED_STEPS
    assert -1 <= repeated <= jobs.INTERVAL  # The chief can be a step ahead.
    assert cluster.before < STREAMED_STEPS


def test_workers_share_the_backbone_pass_and_only_the_chief_keeps_checkpoints(cluster):
    chief, other = (
        [np.load(path) for path in cluster.folder.glob(f"cache{index}/**/*.npy")]
        for index in (0, 1)
    )
    photos = [sum(array.shape == (1, 4, 4, 3) for array in cache) for cache in (chief, other)]
    assert photos == [1 + 100, 1 + 99]  # The first is the fingerprint's fixed image.
    assert {path.parts[-4] for path in cluster.folder.rglob("*.index")} == {"cache0"}


def test_two_devices_match_one(alone, tmp_path):
    jobs.write_table(tmp_path)
    names = ["streamed", "end_to_end"]
    jobs.steps_of(jobs.start(tmp_path, names, cache="cache", STRATEGY="mirrored"))
    for name in names:
        assert_same_weights(mlml.load(tmp_path / name), alone[name])


@pytest.mark.parametrize(
    ("strategy", "variable", "message"),
    [("multi_worker", "", "needs the workers in TF_CONFIG"), ("auto", "[1", "must be a JSON")],
)
def test_a_missing_or_broken_tf_config_is_named(monkeypatch, strategy, variable, message):
    monkeypatch.setenv("TF_CONFIG", variable)
    with pytest.raises(mlml.InputError, match=message):
        distribution_strategy(DistributionConfig(strategy=strategy))
