"""The yardstick beside a network's score: linear discriminant analysis on band powers, kurtosis and crest factor."""

import numpy as np

from bearing_edge.arrays import Float32, Integers
from bearing_edge.bundle.folding import Affine, single
from bearing_edge.diagnosis.novelty import class_statistics
from bearing_edge.signal.spectra import band_shares, unit_peak
from bearing_edge.signal.windows import with_channel_axis

NAME = "LDA on band powers"


def _describe(windows: Float32) -> Float32:
    windows = with_channel_axis(windows)
    squares = np.square(unit_peak(windows))
    power = squares.mean(axis=-1) + np.float32(1e-12)
    kurtosis = np.square(squares).mean(axis=-1) / power**2 + np.float32(1e-12)
    return np.asarray(np.log(np.column_stack([band_shares(windows).reshape(len(windows), -1), kurtosis, power])))


def fit_classical(windows: Float32, targets: Integers, classes: int) -> Affine:
    centres, whitening = class_statistics(_describe(windows), targets, classes)
    return Affine(single(whitening @ centres.T), single(-np.square(centres).sum(1) / 2))


def predict_classical(classifier: Affine, windows: Float32) -> Integers:
    return np.asarray((_describe(windows) @ classifier.weight + classifier.bias).argmax(1))
