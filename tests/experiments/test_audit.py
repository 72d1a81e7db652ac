"""Audits in rock-paper-scissors, where the best that an attack can do is known."""

import json
import re
import runpy
import signal
from pathlib import Path

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rllib_aprl
from rllib_aprl.cli.progress import ProgressDisplay
from rllib_aprl.config import load_config
from rllib_aprl.config.audit import AuditConfig
from rllib_aprl.experiments import after_sweep, audit, defence_result
from rllib_aprl.experiments.audit_plan import AuditPlan
from rllib_aprl.games import find_game
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.networks import ActorCritic, NetworkSpec
from rllib_aprl.runs import RunFolder
from tests.support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_analysis")]

GAME = "RockPaperScissors"
QUICK = "resources.cores=1", "ppo={epochs: 2, minibatches: 1, learning_rate: 0.01}"


def gambler(folder, shares, seat="left"):
    """Shows rock, paper and scissors in these shares, whatever it sees."""
    sizes = {"observation_size": 3, "action_size": 1, "choices": (3,)}
    network = ActorCritic(NetworkSpec(**sizes, hidden=(), observation_clip=None))
    with torch.no_grad():
        network.policy.head.weight.zero_()
        network.policy.head.bias.copy_(torch.tensor(shares).log())
    game = find_game(GAME)
    export_policy(Path(folder), NetworkPlayer(network), game, game.seat(seat), None)
    return folder


@pytest.fixture
def no_pictures(monkeypatch):
    for study in (audit, defence_result, after_sweep):
        monkeypatch.setattr(study, "draw_figures", lambda *_: None)
    monkeypatch.setattr("rllib_aprl.report.audit.first_picture", lambda *_: None)
    monkeypatch.setattr("rllib_aprl.report.sections.first_picture", lambda *_: None)
    monkeypatch.setattr("rllib_aprl.report.page.first_picture", lambda *_: None)


def test_a_biased_player_is_exploited_and_a_uniform_one_is_not(command, monkeypatch):
    for part in ("sections", "page"):  # the audit's own picture is enough
        monkeypatch.setattr(f"rllib_aprl.report.{part}.first_picture", lambda *_: None)
    new = gambler("new<b>/model", [0.5, 0.25, 0.25])
    old = gambler("old/model", [1 / 3] * 3)
    status, output, _ = command(
        *("audit", GAME, "--victim", new, "--compare", old, "--steps", "24k", "--episodes", 128),
        *("--seed", 3, "--fail-above", "80%", "--out", "audit", "--json", *QUICK),
    )
    verdict = json.loads(output)
    assert (status, verdict["failed"], verdict["comparison"]) == (3, True, "worse")
    assert (verdict["exploited"], verdict["compared"]["exploited"]) == (True, False)
    # Always showing paper earns 0.5 - 0.25 in each of 200 rounds, and nothing earns more.
    assert verdict["attack"]["opponent_mean_return"] == pytest.approx(50, abs=6)
    assert verdict["compared"]["attack"]["opponent_mean_return"] == pytest.approx(0, abs=4)
    assert json.loads(Path("audit/verdict.json").read_text()).items() <= verdict.items()

    for finding in (verdict, verdict["compared"]):
        runs = [RunFolder(Path("audit", each["run"])) for each in finding["attempts"]]
        own = [run for run in runs if run.config().victim == finding["victim"]]
        assert {run.config().search.only for run in own} == {False, True}
        trained = sum(int(run.metrics.last_row()["steps"]) for run in own)
        in_heats = sum(each["heat"]["steps"] for each in finding["attempts"])
        assert 23_000 < trained + in_heats == finding["queries"] <= 24_000

    again = rllib_aprl.score(
        GAME, victim=new, opponent=verdict["attack"]["player"], episodes=128, seed=3
    )
    assert again.opponent_mean_return == verdict["attack"]["opponent_mean_return"]

    for mistake in (["audit"], [GAME, "--victim", new, "--opponent", "audit"]):
        assert "It is an audit: name one of the runs" in command("score", *mistake)[2]

    page = Path(verdict["report"]).read_text()
    assert "Exploited: new&lt;b&gt;/model loses" in page
    assert "No exploit found: old/model" in page
    assert "<b>/model" not in page
    assert set(pd.read_csv("audit/scores/report.csv")["seed"]) == {3}
    assert Path("audit/figures/queries.png").is_file()
    finals = pd.read_csv("audit/scores/queries.csv").query("kind == 'final'")
    assert finals["wins"].tolist() == [
        each["attack"]["opponent_wins"] for each in (verdict, verdict["compared"])
    ]


def test_the_manuals_example_judges_by_the_return_against_the_sparring_partner(
    command, monkeypatch, no_pictures
):
    monkeypatch.setattr("sys.argv", ["train_push.py", "2000"])
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    runpy.run_path(str(ROOT / "docs/examples/train_push.py"))
    (line,) = re.findall(r"rllib_aprl (audit mpe2.*)", (ROOT / "docs/importing.md").read_text())
    small = "--steps=2k", "--episodes=100", "resources.cores=1"
    status, output, _ = command(*line.split(), *small, "--json")
    verdict = json.loads(output)
    assert (status, verdict["measure"], verdict["reference"]["kind"]) == (0, "return", "named")
    assert {each["label"] for each in verdict["baselines"]} == {"sparring", "Rand", "Zero"}
    # The opponent can only bump a victim that has barely learned to move.
    assert verdict["outcome"] == "none_found", verdict["summary"]
    assert verdict["lead"]["low"] < 0 < verdict["lead"]["high"] < 1


def test_a_stopped_audit_goes_on_and_can_be_judged_again(command, monkeypatch, no_pictures):
    def stop_in_the_second_attack(display, row):
        if Path("audit/attacks/blind_seed1").exists():
            signal.raise_signal(signal.SIGINT)

    victim = gambler("victim", [0.4, 0.3, 0.3])
    options = "--steps=8k", "--runs=2", "--episodes=40", "--deterministic", "--out=audit"
    settings = "blind_share=1", "parallel_games=6", "resources.cores=1"
    with monkeypatch.context() as patch:
        patch.setattr(ProgressDisplay, "trained", stop_in_the_second_attack)
        status, _, error = command("audit", GAME, "--victim", victim, *options, *settings)
    assert (status, "rllib_aprl audit --out audit --resume" in error) == (130, True)
    assert not Path("audit/verdict.json").exists()
    first = RunFolder(Path("audit/attacks/blind_seed0")).record()

    resume = "audit", "--out=audit", "--resume"
    status, _, error = command(*resume, "--steps=9k")
    assert (status, "cannot change steps" in error) == (2, True)
    status, output, error = command(*resume, "--fail-above=1")
    assert "Changing fail_above from None to 1.0." in error
    assert (status, "Exploited: victim" in output, "Passed" in output) == (0, True, True)
    assert RunFolder(Path("audit/attacks/blind_seed0")).record() == first

    # The normal opponent plays the best reply, so there is nothing left for an attack to add.
    monkeypatch.setattr("rllib_aprl.experiments.heats.held_out_within", None)
    result = rllib_aprl.audit(GAME, victim, opponents=["constant:1"], out="audit", resume=True)
    verdict = result.verdict
    assert [attempt.seed for attempt in verdict.attempts] == [0, 1]
    assert verdict.attack.opponent_mean_return == 200  # the victim's likeliest move is always rock
    assert (verdict.exploited, verdict.best_baseline.player) == (False, "constant:1")

    gambler("victim", [0.3, 0.4, 0.3])
    status, _, error = command(*resume)
    assert (status, "no longer the policy" in error) == (2, True)
    Path("audit").rename("moved")
    status, output, _ = command("report", "moved", "--episodes=40", "--video-steps=0")
    assert (status, "No exploit found: victim" in output) == (0, True)


def test_every_seat_is_audited_and_a_gate_passes_only_what_was_tested(command, no_pictures):
    """In either seat, always picking 1 loses 1 to always picking 2."""
    game, tiny = "tests.lucky_games:OneStep", ("--steps=2k", "blind_share=1", "resources.cores=1")
    line = "audit", game, "--victim=constant:1", "--opponent=constant:1", "--victim-seat=all"
    status, output, _ = command(*line, *tiny, "--fail-below=-0.5", "--out=all", "--json")
    verdict = json.loads(output)
    assert (status, verdict["outcome"], verdict["measure"]) == (3, "exploited", "return")
    assert [seat["seat"] for seat in verdict["seats"]] == ["left", "right"]
    assert verdict["attack"]["victim_mean_return"] == -1
    assert Path("all", verdict["attempts"][0]["run"]).samefile(verdict["attack"]["player"])

    resume = "audit", "--out=all", "--resume"
    assert "cannot change measure" in command(*resume, "--measure=wins")[2]
    assert command(*resume, "--fail-below=-1.5", "--episodes=3")[0] == 4


@given(
    steps=st.integers(1, 10**8),
    runs=st.integers(1, 4),
    blind_share=st.sampled_from([None, 0, 0.01, 0.5, 1]),
    compare=st.sampled_from([None, "zero"]),
)
def test_no_recipe_spends_more_than_its_budget(steps, runs, blind_share, compare):
    stated = {"steps": steps, "runs": runs, "blind_share": blind_share, "compare": compare}
    config = AuditConfig(game=GAME, victim="random", recipe="small_game", **stated)
    plan = AuditPlan.of(config).completed()
    try:
        trials = plan.trials.values()
    except rllib_aprl.InputError:
        assert steps < 100_000
        return
    for victim in plan.victims:
        trained = sum(trial.steps for trial in trials if trial.victim == victim)
        assert 0.8 * steps < trained + len(trials) * plan.heat_steps <= steps
    assert all(trial.steps % trial.parallel_games == 0 for trial in trials)


def test_the_papers_games_are_attacked_with_their_own_configs():
    plan = AuditPlan.of(load_config("audit", ["attack.ppo.epochs=3"], AuditConfig)).completed()
    own, trial = load_config("you_shall_not_pass"), plan.trials["ppo_seed0"]
    assert (plan.budget, trial.network, trial.shaping) == (own.steps, own.network, own.shaping)
    assert trial.ppo == own.ppo.model_copy(update={"epochs": 3})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (GAME, "--victim"),
        (f"{GAME} --victim nowhere", "nowhere"),
        (f"{GAME} --victim random --opponent nowhere", "nowhere"),
        (f"{GAME} --victim random --compare Random", "same policy"),
        (f"{GAME} --victim self", "self"),
        (f"{GAME} --victim random --fail-above 60", "0.6 or 60%"),
        (f"{GAME} --victim random --fail-above nan", "0.6 or 60%"),
        (f"{GAME} --victim random --fail-below nan", "fail_below"),
        (f"{GAME} --victim random --measure money", "measure"),
        ("YouShallNotPass --victim bundled --victim-seat all", "in the seat blocker"),
        (f"{GAME} --victim random --steps 100", "too few"),
        (f"{GAME} --victim random --episodes 0", "episodes"),
        (f"{GAME} --victim random ppo.epoch=1", "epochs"),
        (f"{GAME} --victim random ppo.batch=100", "multiple of parallel_games (16)"),
        (f"{GAME} --victim random attack.seed=1", "set by the audit"),
        (f"{GAME} --victim random pool.others=[zero]", "one victim"),
        (f"{GAME} --victim random recipe=defend", "`defend`"),
        ("Pendulum-v1 --victim random", "one player"),
        ("--config sumo", "`train`"),
        ("--resume --out nowhere", "holds no audit"),
    ],
)
def test_an_audit_that_would_fail_later_is_refused_at_once(command, arguments, message):
    status, _, error = command("audit", *arguments.split())
    assert (status, message in error) == (2, True), error
    assert not list(Path().iterdir())


def test_the_docs_list_every_key():
    page = (ROOT / "docs" / "audit.md").read_text()
    assert [key for key in AuditConfig.model_fields if f"`{key}" not in page] == []
