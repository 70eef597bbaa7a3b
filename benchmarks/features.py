"""`MLMLClassifier` beside one scikit-learn model a tag: accuracy, speed, IRWLS and scaling.

`python -m benchmarks.features` runs every part; name parts, and `--sets`, to run fewer.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import expit

from benchmarks import per_tag_peers as peers
from benchmarks.harness import load_features, peak_memory_gb, print_table, timed
from data_pipelines.labels.convention import hide_labels
from mlml_keras.engines.full_batch.engine import FullBatchEngine
from mlml_keras.engines.interface import Problem
from mlml_keras.estimators.classifier import MLMLClassifier
from mlml_keras.metrics.exact import mean_average_precision
from mlml_keras.objective.class_graph import cooccurrence_similarity
from mlml_keras.objective.definition import Objective
from mlml_keras.solvers.irwls import IrwlsEngine

SETS = ("scene", "emotions", "yeast", "bibtex", "corel5k-hue", "tox21", "voc-dinov2")
SPEED_SETS = ("voc-dinov2", "bibtex", "emotions", "scene", "yeast")

Rows = Iterator[dict[str, object]]


def accuracy(sets: Sequence[str] = SETS) -> Rows:
    """Test mAP with 20% of labels known and default settings, over three masks."""
    leads = []
    for name in sets:
        (train, labels), (test, truth) = load_features(name, "train"), load_features(name, "test")
        scaled = peers.scaled(train, test)
        results, kernels = [], []
        for seed in range(3):
            known = hide_labels(labels, known_share=0.2, seed=seed)
            model = MLMLClassifier().fit(train, known)
            kernels.append(model.record_["kernel"])
            scores = peers.logistic(*scaled, known), peers.svm(*scaled, known)
            results.append([_map(truth, s) for s in (*scores, model.decision_function(test))])
        logistic, svm, ours = np.mean(results, axis=0)
        leads.append(ours - max(logistic, svm))
        row = {"set": name, "logistic": logistic, "RBF SVM": svm, "ours": ours, "lead": leads[-1]}
        yield row | {"kernels chosen": ", ".join(kernels)}
    yield dict.fromkeys(row, "") | {"set": "mean", "lead": np.mean(leads), "kernels chosen": ""}


def speed(sets: Sequence[str] = SPEED_SETS) -> Rows:
    """A tuned linear fit and its test scores, beside `LogisticRegressionCV` on all cores."""
    peers.logistic(*peers.scaled(np.eye(8), np.eye(8)), np.eye(8))  # Its workers import.
    for name in sets:
        (train, labels), (test, truth) = load_features(name, "train"), load_features(name, "test")
        inputs = {"dense": peers.scaled(train, test)}
        if np.mean(train != 0) < 0.1:
            scaled = peers.scaled(train, test, centre=False)
            inputs["sparse"] = tuple(sparse.csr_array(part) for part in scaled)
        for share in (1.0, 0.2):
            known = hide_labels(labels, known_share=share, seed=0)
            for form, pair in inputs.items():
                raw = map(sparse.csr_array, (train, test)) if form == "sparse" else (train, test)
                scores, seconds = _median_timed(partial(_linear_scores, *raw, known))
                peer_scores, peer_seconds = _median_timed(partial(peers.logistic, *pair, known))
                yield {
                    "set": name,
                    "known": f"{share:.0%}",
                    "input": form,
                    "peer s": peer_seconds,
                    "ours s": seconds,
                    "times as fast": peer_seconds / seconds,
                    "peer mAP": _map(truth, peer_scores),
                    "our mAP": _map(truth, scores),
                }


def irwls() -> Rows:
    """The time for each solver to reach IRWLS's final objective, at ESP Game's size."""
    features, labels = _generated(9418, 500, 54)
    tags, known = labels.shape[1], np.count_nonzero(~np.isnan(labels))
    graph, every_row = cooccurrence_similarity(labels), np.ones((len(labels), 1), bool)
    start = np.zeros((1 + features.shape[1], 1, tags))
    papers, ours = IrwlsEngine(features), FullBatchEngine(features)
    for beta_gamma, eta in ((0.1, 1.0), (1.0, 10.0)):  # In the paper's sums.
        smoothness = beta_gamma * labels.size / known
        objective = Objective(
            group_lasso=eta * tags**0.5 / known,
            example_smoothness=smoothness,
            class_smoothness=smoothness,
            unknown_weight=0,
        )
        problem = Problem(objective, labels, graph, every_row)
        for engine in (papers, ours):
            engine.advance(problem, start)  # Builds the graph, which neither is timed on.
        slow, slow_seconds = timed(partial(papers.solve, problem, start))
        ours.max_steps = 300
        reached = np.array(ours.solve(problem, start, 1e-8).history) <= slow.history[-1]
        ours.max_steps = steps = int(reached.argmax()) if reached.any() else len(reached)
        fast, seconds = timed(partial(ours.solve, problem, start, 0))
        yield {
            "beta, gamma": beta_gamma,
            "eta": eta,
            "IRWLS sweeps": len(slow.history) - 1,
            "IRWLS s": slow_seconds,
            "IRWLS objective": f"{slow.history[-1]:.6f}",
            "fast steps": steps,
            "fast s": seconds,
            "fast objective": f"{fast.history[-1]:.6f}",
            "times as fast": slow_seconds / seconds,
        }


def scaling() -> Rows:
    """A whole tuned fit on 768 features and 100 tags, each in a process of its own."""
    context = multiprocessing.get_context("spawn")
    for kernel in ("linear", "auto"):
        for rows in (10_000, 100_000):
            with ProcessPoolExecutor(1, context) as process:
                yield process.submit(_fit_generated, rows, kernel).result()


def _fit_generated(rows: int, kernel: str) -> dict[str, object]:
    fit = partial(MLMLClassifier(kernel=kernel).fit, *_generated(rows, 768, 100))
    model, seconds = timed(fit)
    row = {"kernel": kernel, "chosen": model.record_["kernel"], "rows": rows}
    return row | {"seconds": seconds, "peak GB": peak_memory_gb()}


def _generated(rows: int, size: int, tags: int) -> tuple[np.ndarray, np.ndarray]:
    """Features whose variances fall as principal components' do; related tags, 20% known."""
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((size, 16)) @ rng.standard_normal((16, tags))
    spreads = np.arange(1, size + 1) ** -0.5
    features = rng.standard_normal((rows, size), np.float32)
    features *= spreads / np.linalg.norm(spreads)
    logits = features @ loadings.astype(np.float32)
    labels = rng.random(logits.shape) < expit(2 * logits / logits.std(axis=0) - 3)
    return features, hide_labels(labels, known_share=0.2, seed=1)


def _linear_scores(train: np.ndarray, test: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return MLMLClassifier(kernel="linear").fit(train, labels).decision_function(test)


def _median_timed(work: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    """Work that takes under 3 s is timed three times."""
    result, seconds = timed(work)
    repeats = [timed(work)[1] for _ in range(2 * (seconds < 3))]
    return result, float(np.median([seconds, *repeats]))


def _map(truth: np.ndarray, scores: np.ndarray) -> float:
    return 100 * mean_average_precision(truth, scores)


def main(arguments: Sequence[str] = ()) -> None:
    parts = {part.__name__: part for part in (accuracy, speed, irwls, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--sets", nargs="+", choices=SETS, help="for accuracy and speed")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in options.parts or parts:
        part = parts[name]
        print(f"\n{part.__doc__}")
        print_table(part(options.sets) if options.sets and part in (accuracy, speed) else part())
    print(f"\nPeak memory of this process: {peak_memory_gb():.2f} GB")


if __name__ == "__main__":
    main(sys.argv[1:])
