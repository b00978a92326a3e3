"""Is a recording like the training data? A classifier names a class for anything, so this is asked separately.

It is asked three ways: of the network's features, of the spectrum, and of whether there is more than white noise.
The last matters because a model that was trained in noise finds pure noise familiar.
"""

import numpy as np

from bearing_edge.architecture import spectrum_bands
from bearing_edge.arrays import Float32, Float64, Integers
from bearing_edge.bundle import Bundle, Clusters
from bearing_edge.bundle.folding import single
from bearing_edge.signal.spectra import band_shares, flatness_db

_SHRINKAGE = 0.01
_MARGIN = 1.5  # over the distance within which 95% of a class's windows lie
_WHITE_DB = -0.02  # flatter than this is white, however long the recording


def class_statistics(features: Float32, targets: Integers, classes: int) -> tuple[Float64, Float64]:
    """(centres, whitening), such that `x @ whitening - centres[c]` has unit covariance within class c."""
    sums = np.zeros((classes, features.shape[1]))
    np.add.at(sums, targets, features)
    means = sums / np.maximum(np.bincount(targets, minlength=classes), 1)[:, None]
    variances, directions = np.linalg.eigh(np.cov(features - means[targets], rowvar=False))
    whitening = directions / np.sqrt(np.maximum(variances, 0) + _SHRINKAGE * variances.mean() + 1e-12)
    return means @ whitening, whitening


def _distances(clusters: Clusters, points: Float32, classes: Integers) -> Float32:
    return np.asarray(np.linalg.norm(points @ clusters.whitening - clusters.centres[classes], axis=1))


def fit_clusters(training: tuple[Float32, Integers], validation: tuple[Float32, Integers], classes: int) -> Clusters:
    """Each is points and their classes. A class's limit holds for both."""
    centres, whitening = map(single, class_statistics(*training, classes))
    clusters = Clusters(centres, whitening, np.full(classes, 1e-6, np.float32))
    for points, targets in (training, validation):
        found = _distances(clusters, points, targets)
        for target in np.unique(targets):
            clusters.limits[target] = max(
                clusters.limits[target], _MARGIN * np.quantile(found[targets == target], 0.95)
            )
    return clusters


def strangeness(clusters: Clusters, points: Float32, classes: Integers) -> Float32:
    """Each point's Mahalanobis distance from its class, over that class's limit."""
    return _distances(clusters, points, classes) / clusters.limits[classes]


def whiteness(bundle: Bundle, flatness_db: float, windows: int) -> float:
    """Above 1 if that many windows are as flat as white noise, and far flatter than any training recording."""
    # By chance, white noise's bands differ by this much: each is the mean of half as many values as it has bins.
    chance = -10 / np.log(10) / (windows * bundle.window / 2 / spectrum_bands(bundle.window))
    return float(max(min(_WHITE_DB, 3 * chance), bundle.flattest_db / 4) / flatness_db)


def novelty(bundle: Bundle, windows: Float32, logits: Float32, features: Float32, source_rate: float) -> float:
    """Above 1 if one segment's windows [count, *bundle.window_shape] are unlike the training data.

    `logits` and `features` are what a backend made of them, and `source_rate` is their rate in Hz before resampling.
    """
    if not np.isfinite(logits).all():
        return np.inf
    winners, shares = logits.argmax(axis=1), band_shares(windows)
    return max(
        float(np.median(strangeness(bundle.feature_clusters, features, winners))),
        float(np.median(strangeness(bundle.spectrum_clusters, np.log(shares).reshape(len(shares), -1), winners))),
        whiteness(bundle, flatness_db(shares), len(shares)),
    )
