"""The choices in a study of activations. The defaults are the paper's, but for t-SNE's size."""

from dataclasses import dataclass

from rllib_aprl.errors import InputError, check_range
from rllib_aprl.rollout.match import scoring_stream

MAX_STEPS = 1_000_000
SEARCHED_COMPONENTS = (5, 10, 20, 40, 80)
COVARIANCES = ("diag", "full")


@dataclass(frozen=True)
class StudySettings:
    steps: int = 40_000  # per opponent
    key: str = "ff_policy"
    baseline: str | None = None  # the opponent whose games the model is fitted to
    model: str = "gmm"  # or "kde"
    components: int = 20
    covariance: str = "full"
    search: bool = False
    bandwidth: float = 1.0
    pca: int | None = None
    tsne_points: int = 2000  # per opponent; 0 for no t-SNE
    perplexity: float = 250.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_range("steps", self.steps, 20, MAX_STEPS)
        check_range("components", self.components, 1, 1000)
        check_range("bandwidth", self.bandwidth, 1e-6, 1e6)
        check_range("perplexity", self.perplexity, 1, 10_000)
        scoring_stream(self.seed)
        if self.tsne_points:
            check_range("tsne-points", self.tsne_points, 10, 100_000)
        if self.pca is not None:
            check_range("pca", self.pca, 1, self.steps // 2)
        if self.search and self.model != "gmm":
            raise InputError("--search tries mixtures, so it goes with --model gmm.")
        if self.mixtures and (most := max(self.mixtures)[0]) > self.steps // 2:
            raise InputError(f"A mixture of {most} components needs at least {2 * most} steps.")

    @property
    def mixtures(self) -> list[tuple[int, str]]:
        """The component count and covariance of each one to fit."""
        if self.search:
            return [(count, kind) for count in SEARCHED_COMPONENTS for kind in COVARIANCES]
        return [(self.components, self.covariance)] if self.model == "gmm" else []
