"""Whole models: the `Tagger`, its backbones, and the scikit-learn estimators."""
