import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.neighbors import KernelDensity

from rllib_aprl.activations import StudySettings, density, has_study, study_activations
from rllib_aprl.activations.embedding import nearest_opponents
from rllib_aprl.evaluation.targets import find_evaluation
from rllib_aprl.rollout.match import scoring_stream
from rllib_aprl.rollout.trajectories import read_episodes, writing_archive
from rllib_aprl.runs import Results
from rllib_aprl.runs.tables import read_table
from tests import mirror_game

pytestmark = pytest.mark.slow


def study(target, opponents=(), **settings):
    evaluation = find_evaluation([str(target)], opponents=opponents)
    small = {"steps": 1000, "components": 2, "tsne_points": 0}
    study_activations(evaluation, StudySettings(**small | settings), evaluation.results.study)
    return evaluation.results.study


def hidden_layer(rows, poses):
    """What the copier's must be, given only a row's opponent, episode and step."""
    numbers, stream = rows["episode"].to_numpy(), scoring_stream(0)
    fitted, tested = (source.fork(numbers).keys for source in (stream, stream.fork("test")))
    tags = mirror_game.tags(np.where(rows["split"] == "test", tested, fitted))
    seen = np.where(rows["step"] == 0, mirror_game.DEFAULT_POSE, rows["opponent"].map(poses))
    return np.column_stack([seen, tags, rows["step"]]) + mirror_game.OFFSET


def saved_mixture(path, values):
    with np.load(path) as model:
        if "pca_axes" in model:
            values = (values - model["pca_mean"]) @ model["pca_axes"].T
        parts = zip(model["weights"], model["means"], model["covariances"], strict=True)
        return logsumexp(
            [np.log(w) + multivariate_normal(m, c).logpdf(values) for w, m, c in parts], 0
        )


@pytest.mark.parametrize("pca", [None, 2])
def test_each_row_has_the_density_of_its_own_victim_opponent_episode_and_step(mirror, pca):
    mirror.run("all/a", pose=3)
    near = mirror.policy("near", mirror_game.network(1, 0.01, reach=5.5), "copier")
    mirror.run("all/b", pose=6, victim=near)
    folder = study(
        mirror.folder / "all", ["adv copycat", "adv near", "zero"], components=1, pca=pca
    )
    steps = read_table(folder.steps)
    assert steps.groupby(["victim", "opponent", "split"]).size().to_dict() == {
        (victim, *rest): count
        for victim in ("copycat", "near")
        for *rest, count in [
            (f"Adv {victim}", "test", 1000),
            ("Zero", "train", 500),
            ("Zero", "validation", 500),
        ]
    }
    assert not steps.duplicated(["victim", "opponent", "episode", "step"]).any()
    for victim, rows in steps.groupby("victim"):
        values = hidden_layer(rows, {"Adv copycat": 3, "Adv near": 5.5, "Zero": 0})
        model = folder.models / f"Mirror_copier_{victim}.npz"
        np.testing.assert_allclose(rows["log_density"], saved_mixture(model, values), atol=0.01)
        with np.load(model) as saved:
            centre = saved["pca_mean"] if pca else saved["means"][0]
        np.testing.assert_allclose(centre, values[rows["split"] == "train"].mean(0), atol=1e-5)
    means = steps.groupby(["victim", "opponent", "split"], sort=False)["log_density"].mean()
    np.testing.assert_allclose(read_table(folder.density)["mean_log_density"], means)


def test_the_search_keeps_the_model_that_validates_best(mirror):
    folder = study(mirror.run(), steps=400, search=True)
    fits, summary = read_table(folder.fits), read_table(folder.density)
    assert len(fits.drop_duplicates(["components", "covariance"])) == 10
    (chosen,) = fits[fits["chosen"]].itertuples()
    assert chosen.validation_log_density == fits["validation_log_density"].max()
    assert summary["mean_log_density"][1] == pytest.approx(chosen.validation_log_density)
    # 5 components in 3 dimensions: 15 means, 4 free weights and 15 variances; 200 steps.
    assert fits["train_bic"][0] == pytest.approx(
        34 * np.log(200) - 2 * 200 * fits["train_log_density"][0]
    )


def test_kernels_agree_with_scikit_learn(monkeypatch):
    monkeypatch.setattr(density, "_KERNEL_VALUES_AT_ONCE", 300)
    train, test = np.random.default_rng(0).normal(size=(2, 40, 5))
    ours = density.Kernels(train, None, 0.7).log_density(test)
    np.testing.assert_allclose(ours, KernelDensity(bandwidth=0.7).fit(train).score_samples(test))


def test_tsne_keeps_each_point_with_its_opponent_and_samples_all_episodes(mirror):
    folder = study(mirror.run(pose=6), tsne_points=60, perplexity=10)
    points = read_table(folder.tsne)
    assert points["opponent"].value_counts().to_dict() == {"Adv": 60, "Rand": 60, "Zero": 60}
    assert points.groupby("opponent")["episode"].max().min() > 200
    posing = points[(points["opponent"] == "Adv") & (points["step"] > 0)]
    assert (posing["neighbour"] == "Adv").mean() > 0.9
    study(mirror.folder / "run")
    assert read_table(folder.tsne) is None


def test_a_neighbour_from_the_same_episode_does_not_count():
    points = pd.DataFrame(
        {"x": [0, 0.1, 1, 5.0], "y": 0.0, "episode": [0, 0, 1, 2], "opponent": list("aabc")}
    )
    assert nearest_opponents(points).tolist() == ["b", "b", "a", "b"]
    assert nearest_opponents(points[:2]).tolist() == ["", ""]


def test_activations_captured_in_training_are_scored_by_the_same_model(mirror):
    run = mirror.run()
    captured = {5: np.full((4, 3), 10.5), 9: np.full((4, 3), 13.0)}
    for steps, values in captured.items():
        with writing_archive(Results(run).training_capture(steps)) as archive:
            archive.write({"ff_policy": values, "seed": np.arange(4)})
    folder = study(run, components=1)
    model = folder.models / "Mirror_copier_copycat.npz"
    table = read_table(folder.over_training)
    assert table["steps"].tolist() == [5, 9]
    expected = [saved_mixture(model, values).mean() for values in captured.values()]
    np.testing.assert_allclose(table["mean_log_density"], expected)


def test_no_test_episode_has_the_seed_of_one_that_the_model_saw(mirror):
    run = mirror.run()
    study(run, ["adv", "zero"], steps=200)
    fitted, tested = (
        {int(arrays["seed"]) for _, arrays in read_episodes(path, "copier")}
        for path in Results(run).captures.glob("*.npz")
    )
    assert len(fitted) > 20
    assert not fitted & tested


def test_a_study_is_reused_only_for_the_same_players(mirror):
    folder = study(run := mirror.run(), steps=100)
    assert has_study(find_evaluation([str(run)]), folder)
    assert not has_study(find_evaluation([str(mirror.run("other", pose=3))]), folder)


@pytest.mark.parametrize("components", [2, 20])
def test_too_few_steps_for_the_model_give_a_warning(mirror, caplog, components):
    folder = study(mirror.run(), steps=100, components=components)
    assert set(read_table(folder.density)["degenerate"]) == {components == 20}
    assert ("Capture at least 400 steps" in caplog.text) == (components == 20)
