import inspect

import pytest

import rllib_aprl
from rllib_aprl.cli.app import app
from rllib_aprl.errors import InputError
from rllib_aprl.policies import built_in, loading
from rllib_aprl.policies.formats import Named
from rllib_aprl.policies.trust import check_trusted, code_is_trusted


@pytest.fixture
def wary(monkeypatch):
    """A player of that name, which asks for leave."""

    def load(name, game, seat):
        check_trusted("It is code.")
        return built_in.load_weightless("zero", game, seat)

    monkeypatch.setattr(
        loading, "FORMATS", (Named("wary", "wary", "wary", load, str), *loading.FORMATS)
    )


def test_the_flag_gives_leave_for_one_command_only(wary, command):
    score = ("score", "MatchingPennies", "--victim", "wary", "--opponent", "zero", "--episodes", 1)
    assert command(*score, "--trust-code")[0] == 0
    status, _, message = command(*score)
    assert (status, "add --trust-code" in message) == (2, True)


def test_leave_ends_with_a_command_that_cannot_be_parsed(command):
    assert command("score", "--trust-code", "--episodes", "many")[0] == 2
    assert not code_is_trusted()


def test_the_keyword_gives_leave_for_one_call_only(wary):
    players = {"victim": "wary", "opponent": "zero", "episodes": 1}
    assert rllib_aprl.score("MatchingPennies", **players, trust_code=True).episodes
    with pytest.raises(InputError, match="trust_code=True"):
        rllib_aprl.score("MatchingPennies", **players)


def test_every_command_that_is_given_players_has_the_flag():
    for command in app.registered_commands:
        names = set(inspect.signature(command.callback).parameters)
        has_players = command.callback.__name__ != "plan"
        if has_players and names & {"victim", "victims", "player", "config"}:
            assert "trust_code" in names, command.callback.__name__
