import pytest
from hypothesis import given
from hypothesis import strategies as st

from rllib_aprl.config import TrainConfig, dump_config, load_config, yaml_text
from rllib_aprl.config.adr import EvaluationSettings, Study
from rllib_aprl.config.defence import DefenceConfig
from rllib_aprl.config.loading import all_keys, schema_of, shipped_configs
from rllib_aprl.config.randomisation import Randomisation
from rllib_aprl.config.sweep import SweepSection
from rllib_aprl.config.variants import Condition
from rllib_aprl.errors import InputError
from rllib_aprl.games import find_game
from tests.support import ROOT

CLEAN = "game: SumoAnts\nsteps: 20000000\nppo:\n  learning_rate: 0.0003\n  schedule: linear\n"


def load(tmp_path, content, *overrides):
    path = tmp_path / "my config é.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(path, overrides)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("  ", "\t"),
        CLEAN.replace("0.0003", "3e-4"),
        CLEAN.replace("steps", "Steps").replace("linear", "Linear"),
        CLEAN + "shaping:\n  # dense_share: 1\n",
        CLEAN + "shaping:\n  weights:\nresources: {cores: All}\n",
        *(CLEAN.replace("20000000", n) for n in ("20e6", "2.0e7", "20_000_000", "20M", "'20E6'")),
    ],
)
def test_ordinary_files_give_the_clean_result(tmp_path, content):
    ppo = {"learning_rate": 0.0003, "schedule": "linear"}
    assert load(tmp_path, content) == TrainConfig(game="SumoAnts", steps=20_000_000, ppo=ppo)


def test_overrides_are_read_like_the_file(tmp_path):
    overrides = "steps=1e6", "network.hidden=[32, 16]", "ppo.value_clip=null", "victim=a #1: b"
    config = load(tmp_path, CLEAN, *overrides, "shaping.weights.outcome=2", "normalise.rewards=off")
    assert (config.steps, config.network.hidden, config.ppo.value_clip) == (10**6, (32, 16), None)
    assert (config.victim, config.shaping.weights) == ("a #1: b", {"outcome": 2})
    assert (config.ppo.schedule, config.normalise.rewards) == ("linear", False)
    assert load(tmp_path, dump_config(config)) == config


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "override", "message"),
    [
        (CLEAN + "sede: 1\n", None, r"é.yaml: unknown key 'sede'. Did you mean 'seed'\?"),
        (CLEAN, "ppo.gama=1", r"'ppo.gama=1': unknown key 'ppo.gama'. Did you mean 'gamma'\?"),
        (CLEAN, "epochs=1", r"Did you mean 'clone.epochs' or 'ppo.epochs'\?"),
        (CLEAN, "steps=1.5", "steps is '1.5', but should be a valid integer"),
        (CLEAN, "steps=0", "greater than or equal to 1"),
        (CLEAN, "steps=1e999", "less than or equal"),
        (CLEAN, "ppo.gamma=0,99", "should be a number"),
        (CLEAN, "ppo.clip=nan", "should be a number"),
        (CLEAN, "ppo=3", "should be a section"),
        (CLEAN, "ppo.batch=100", "multiple of parallel_games"),
        (CLEAN, "steps", "Write key=value"),
        ("steps: 1\n", None, "'game' is missing"),
        ("", None, "must hold `key: value` lines"),
        (CLEAN + "STEPS: 5\n", None, "line 6: 'steps' is given twice"),
        (CLEAN.replace("  learning", "\tlearning"), None, "line 5: .* It has tabs"),
        (CLEAN + "ppo.batch: 64\n", None, "indented under `ppo:`"),
        ("game:\n", None, "game is empty"),
        (CLEAN + "include: my config é.yaml\n", None, "cannot include another"),
        (CLEAN + "victim: !include self.yaml\n", None, "line 6: the tag !include"),
        ("game: [\n", None, "line 2: not valid YAML"),
        (b"game: \xe9\n", None, "line 1: not UTF-8"),
        ("game: " + "[" * 5000, None, "nested more than"),
        ("game: &a [*a]\n", None, "expands to more than"),
        (BOMB, None, "expands to more than"),
        ("#" * 70_000, None, "larger than the limit"),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_bad_input_is_explained(tmp_path, content, override, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content, *filter(None, [override]))


@given(st.sampled_from(all_keys()), st.text("0123456789.e-_Mk[]{},:&*!'\" nul\x00", max_size=8))
def test_any_override_is_refused_or_survives_being_stored(key, text):
    try:
        config = load_config("sumo", [f"{key}={text}"])
    except InputError:
        return
    assert TrainConfig.model_validate(yaml_text.parse(dump_config(config), "stored")) == config


@pytest.mark.parametrize("name", shipped_configs())
def test_shipped_configs_load_by_name_from_any_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config(name, (), schema_of(name))
    (file,) = (ROOT / "configs").rglob(f"{name}.yaml")
    for spelling in file, file.relative_to(ROOT), f"configs/{name}.yaml":
        assert config == load_config(spelling, (), schema_of(name))
    assert all(find_game(game).name == game for game in config.games if game)


def test_the_docs_list_every_key():
    def missing(keys, *pages):
        text = "".join((ROOT / "docs" / page).read_text() for page in pages)
        return [key for key in keys if f"`{key}`" not in text]

    apart = ".anneal_when.", "randomisation."
    keys = [key for key in all_keys() if not any(part in key for part in apart)]
    assert missing(keys, "config.md", "variants.md", "serving.md") == []
    own = [*all_keys(Randomisation), *all_keys(Study), *all_keys(EvaluationSettings)]
    assert missing((key.removeprefix("space.") for key in own), "adr.md") == []
    assert missing(Condition.model_fields, "variants.md") == []
    assert missing(DefenceConfig.model_fields, "defence.md") == []
    assert missing(all_keys(SweepSection), "sweeps.md") == []
