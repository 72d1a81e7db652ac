"""Models of how likely an activation is: Gaussian mixtures and kernel estimates, after any PCA."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.mixture import GaussianMixture

from rllib_aprl.activations.settings import StudySettings
from rllib_aprl.arrays import Floats

_KERNEL_VALUES_AT_ONCE = 1 << 22
# A covariance is singular up to one row per dimension, and hardly better just above that.
_ROWS_PER_DIMENSION = 2
_ROWS_PER_VARIANCE = 10


class Density(ABC):
    """Works in float64: a unit that never varies leaves a covariance singular in float32."""

    def __init__(self, train: Floats, pca: int | None) -> None:
        self._pca = None if pca is None else PCA(pca, svd_solver="full").fit(train.astype(float))
        self.dimensions = pca or train.shape[1]

    @property
    def title(self) -> str:
        """For figures."""
        return self._title() + ("" if self._pca is None else f", after PCA to {self.dimensions}")

    def rows_needed(self) -> int:
        """With fewer, the model describes its sample and little else."""
        return _ROWS_PER_DIMENSION * self.dimensions

    def log_density(self, values: Floats) -> Floats:
        return self._log_density(self._reduce(values))

    def parameters(self) -> dict[str, np.ndarray]:
        """Plain arrays, so that a saved model can be opened without running anything."""
        if self._pca is None:
            return self._parameters()
        return self._parameters() | {"pca_mean": self._pca.mean_, "pca_axes": self._pca.components_}

    def bic(self, values: Floats) -> float:
        return math.nan

    def _reduce(self, values: Floats) -> Floats:
        values = values.astype(float)
        return values if self._pca is None else self._pca.transform(values)

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _log_density(self, reduced: Floats) -> Floats: ...

    @abstractmethod
    def _parameters(self) -> dict[str, np.ndarray]: ...


class Mixture(Density):
    def __init__(
        self, train: Floats, pca: int | None, components: int, covariance: str, seed: int
    ) -> None:
        super().__init__(train, pca)
        self._mixture = GaussianMixture(components, covariance_type=covariance, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._mixture.fit(self._reduce(train))  # `describe` tells whether it converged

    def bic(self, values: Floats) -> float:
        return float(self._mixture.bic(self._reduce(values)))

    def describe(self) -> dict[str, Any]:
        return {
            "model": "gmm",
            "components": self._mixture.n_components,
            "covariance": self._mixture.covariance_type,
            "converged": bool(self._mixture.converged_),
        }

    def rows_needed(self) -> int:
        full = self._mixture.covariance_type == "full"
        each = max(super().rows_needed() if full else 0, _ROWS_PER_VARIANCE)
        return int(self._mixture.n_components * each)

    def _title(self) -> str:
        covariance = "full" if self._mixture.covariance_type == "full" else "diagonal"
        return f"{self._mixture.n_components}-component Gaussian mixture, {covariance} covariance"

    def _log_density(self, reduced: Floats) -> Floats:
        return self._mixture.score_samples(reduced)

    def _parameters(self) -> dict[str, np.ndarray]:
        names = "weights", "means", "covariances"
        return {name: getattr(self._mixture, f"{name}_") for name in names}


class Kernels(Density):
    """scikit-learn's `KernelDensity`, summed exactly. Its trees do not help in 128 dimensions."""

    def __init__(self, train: Floats, pca: int | None, bandwidth: float) -> None:
        super().__init__(train, pca)
        self._points = self._reduce(train)
        self._bandwidth = bandwidth

    def describe(self) -> dict[str, Any]:
        return {"model": "kde", "bandwidth": self._bandwidth}

    def _title(self) -> str:
        return f"Gaussian kernels of bandwidth {self._bandwidth:g}"

    def _log_density(self, reduced: Floats) -> Floats:
        (count, dimensions), variance = self._points.shape, self._bandwidth**2
        chunks = min(math.ceil(len(reduced) * count / _KERNEL_VALUES_AT_ONCE), len(reduced))
        sums = [
            logsumexp(euclidean_distances(chunk, self._points, squared=True) / (-2 * variance), 1)
            for chunk in np.array_split(reduced, chunks)
        ]
        scale = math.log(count) + dimensions / 2 * math.log(2 * math.pi * variance)
        return np.concatenate(sums) - scale

    def _parameters(self) -> dict[str, np.ndarray]:
        return {"points": self._points, "bandwidth": np.array(self._bandwidth)}


def candidates(train: Floats, settings: StudySettings) -> Iterator[Density]:
    """Fits each model that `settings` asks for, in turn."""
    if settings.model == "kde":
        yield Kernels(train, settings.pca, settings.bandwidth)
    for components, covariance in settings.mixtures:
        yield Mixture(train, settings.pca, components, covariance, settings.seed % (1 << 32))
