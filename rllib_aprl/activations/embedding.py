"""One joint t-SNE of a victim's activations against several opponents."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.manifold import TSNE
from sklearn.metrics import pairwise_distances_chunked

from rllib_aprl.activations.capture import Steps
from rllib_aprl.activations.settings import StudySettings


def embed(by_opponent: Mapping[str, Steps], settings: StudySettings) -> pd.DataFrame:
    """The same number of points for each opponent, drawn from all of its steps."""
    chooser = np.random.default_rng(settings.seed)
    count = min(settings.tsne_points, *map(len, by_opponent.values()))
    samples = {
        label: steps.select(chooser.choice(len(steps), count, replace=False))
        for label, steps in by_opponent.items()
    }
    table = pd.concat(
        [
            pd.DataFrame({"opponent": label, "episode": sample.episodes, "step": sample.timesteps})
            for label, sample in samples.items()
        ],
        ignore_index=True,
    )
    # t-SNE looks at three times the perplexity in neighbours, which a small sample may not have.
    perplexity = min(settings.perplexity, (len(table) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, random_state=settings.seed % (1 << 32))
    table[["x", "y"]] = tsne.fit_transform(np.concatenate([s.values for s in samples.values()]))
    return table.assign(perplexity=perplexity, neighbour=nearest_opponents(table))


def nearest_opponents(points: pd.DataFrame) -> np.ndarray:
    """The opponent at each point's nearest neighbour from an episode with another number.

    A step is always next to the one before it, which says nothing about opponents. Episodes with
    the same number may share their start, so those against other opponents are passed over too.
    """
    episodes = points["episode"].to_numpy()

    def nearest(distances: np.ndarray, start: int) -> np.ndarray:
        distances[episodes[start : start + len(distances), None] == episodes] = np.inf
        return np.where(np.isfinite(distances.min(axis=1)), distances.argmin(axis=1), -1)

    chunks = pairwise_distances_chunked(
        points[["x", "y"]].to_numpy(), reduce_func=nearest, working_memory=64
    )
    return np.append(points["opponent"].to_numpy(object), "")[np.concatenate(list(chunks))]
