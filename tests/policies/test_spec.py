import pytest
from hypothesis import given
from hypothesis import strategies as st

from rllib_aprl.errors import InputError
from rllib_aprl.policies.loading import PlayerSpec


@pytest.mark.parametrize(
    ("typed", "kind", "text", "short"),
    [
        (" Zoo : 2", "zoo", "zoo:2", "zoo:2"),
        ("RANDOM", "random", "random", "random"),
        ("constant: 2.0, 0.5", "constant", "constant:2,0.5", "constant:2,0.5"),
        ("http://127.0.0.1:8000/", "server", "http://127.0.0.1:8000", "127.0.0.1:8000"),
        ("mine.py:Keeper", "python", "python:{}/mine.py:Keeper", "Keeper"),
        ("runs/a/policy", "path", "{}/runs/a/policy", "a"),
        ("runs/a/checkpoints/step_8", "path", "{}/runs/a/checkpoints/step_8", "a step_8"),
        ("models/keeper.ZIP", "path", "{}/models/keeper.ZIP", "keeper"),
    ],
)
def test_a_name_is_parsed_without_opening_it(typed, kind, text, short, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = PlayerSpec.parse(typed)
    assert (spec.kind, spec.text, spec.label()) == (kind, text.format(tmp_path), short)
    assert spec.zoo_version == ("2" if kind == "zoo" else None)
    assert (spec.path is not None) == (kind == "path")


@given(
    st.sampled_from(["", "zoo:", "constant:", "a.py:", "s3://bucket/"]),
    st.text("a1.,/", max_size=6),
)
def test_the_canonical_text_names_the_same_player(prefix, rest):
    try:
        spec = PlayerSpec.parse(f"{prefix}{rest}1")
    except InputError:
        return
    assert PlayerSpec.parse(spec.text) == spec
