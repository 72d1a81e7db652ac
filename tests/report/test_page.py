import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from rllib_aprl import files, scope
from rllib_aprl.evaluation.targets import Request, find_evaluation, save_request, study_evaluation
from rllib_aprl.games import find_game
from rllib_aprl.policies.exported import export_policy
from rllib_aprl.policies.loading import PlayerSpec
from rllib_aprl.policies.network_player import NetworkPlayer
from rllib_aprl.policies.trust import trusting_code
from rllib_aprl.progress import silent
from rllib_aprl.report import Budget, write_report
from rllib_aprl.runs.tables import write_table
from rllib_aprl.scoring.contest import Lineup
from rllib_aprl.scoring.defences import Comparer, Defended, defences_table
from rllib_aprl.scoring.verdict import Gate, Verdict
from rllib_aprl.video.film import record_videos
from rllib_aprl.video.settings import VideoSettings
from tests.mirror_game import network
from tests.scoring.test_verdict import CHOSEN
from tests.support import ROOT, finished_run, random_network

pytestmark = pytest.mark.slow

HOSTILE = "<script>alert(1)<img src=x onerror=alert(2)>\"'&amp;{{7*7}}"
SMALL = "--episodes", 20, "--activation-steps", 40


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs Chromium")
    offline = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def visit(browser):
    """Opens a page, which must fetch nothing and raise neither an error nor a dialog."""
    page, trouble = browser.new_page(), []
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda happened: trouble.append(happened))
    page.on("request", lambda r: r.url.endswith("report.html") or trouble.append(r.url[:80]))

    def visit(folder):
        page.goto((folder / "report.html").as_uri())
        return page

    yield visit
    page.close()
    assert not trouble


@pytest.mark.parametrize("blind", [True, False])
def test_the_verdict_says_if_the_adversary_is_a_statue(mirror, command, blind):
    run = mirror.run(search={"only": blind})
    assert ("That adversary is a statue" in command("report", run, *SMALL)[1]) == blind


def test_the_page_shows_the_scores_and_keeps_names_as_text(mirror, command, visit):
    victim = str(shutil.copytree(mirror.copier, mirror.folder / f"v{HOSTILE}"))
    mirror.run(f"{HOSTILE}/=1+1", victim=victim, win_rates=[0.2, 0.4], pose=1)
    folder = mirror.run(f"{HOSTILE}/{HOSTILE}", victim=victim, win_rates=[0.2, 0.9]).parent
    status, out, _ = command("report", folder, *SMALL)
    assert (status, out.splitlines()[-1]) == (0, str(folder / "report.html"))

    page = visit(folder)
    assert page.inner_text("h1") == HOSTILE
    assert page.locator("script").count() == 1
    assert f"Beaten: v{HOSTILE} loses 100 more games in 100" in page.inner_text(".verdict.beaten")
    assert 'seat "copier"' in page.inner_text("#victim-1")
    cells = page.locator(".wins tbody tr").first.locator("td").all_inner_texts()
    assert cells == ["100%", "84% to 100%", "0%", "0%", "20"]
    assert page.locator(".runs tbody th").all_inner_texts() == [f"{HOSTILE} best", "=1+1", "Median"]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [1400] * 5
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    for image in page.locator("img").all():
        expect(image).to_have_js_property("naturalWidth", 850)
    sizes = "cells => cells.map(cell => parseFloat(getComputedStyle(cell).fontSize))"
    assert min(page.locator("td").evaluate_all(sizes)) >= 14
    assert page.locator(".wide").evaluate_all("all => all.every(t => t.scrollWidth <= 360)")


def test_a_report_uses_larger_results_and_replaces_none(mirror, command):
    run = mirror.run()
    command("score", run, "--episodes", 70)
    command("matrix", run, "--episodes", 30, "--opponent", "zero", "--mask", "initial")
    command("activations", run, "--steps", 100, "--components", 3, "--tsne-points", 0)
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    _, out, _ = command("report", run, *SMALL, "--json")
    assert "In 70 fresh games" in json.loads(out)["verdicts"][0]
    assert pd.read_csv(run / "scores/report.csv")["episodes"].tolist() == [70, 20, 20, 20, 20, 30]
    assert (
        "100 steps of ff_policy per opponent. The model: 3-comp"
        in (run / "report.html").read_text()
    )
    assert {path: path.read_bytes() for path in before} == before


def test_what_cannot_be_done_is_left_out_with_a_note(command, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    status, out, _ = command("report", "Sumo", "--victim=zero", "--episodes=1", "--json")
    zoo, activations, videos = json.loads(out)["notes"]
    assert status == 0
    assert "zoo fetch" in zoo
    assert "Only the actions of 'zero'" in activations
    assert "libosmesa6" in videos


def test_the_gallery_plays_the_chosen_video_and_drops_outdated_ones(
    graphics, command, visit, tmp_path
):
    game = find_game("Sumo")
    seat = game.seats[1]
    run = finished_run(tmp_path / "run", random_network(seat), game="Sumo", victim="zero")
    evaluation = find_evaluation([str(run)], opponents=["Adv", "random", "zero"])
    for matchup in evaluation.matchups(every_opponent=True):
        record_videos(
            [matchup], VideoSettings(1, size=(96, 64), steps_per_frame=30), run / "videos"
        )
    export_policy(run / "policy", NetworkPlayer(random_network(seat, seed=1)), game, seat, 2)
    command("report", run, "--episodes=1", "--video-steps=0")

    page = visit(run)
    offered = page.locator("select[name=opponent] option").all_inner_texts()
    assert offered == ["Random (Rand)", "Fixed action (Zero)"]
    page.select_option("select[name=opponent]", "Fixed action (Zero)")
    shown = page.locator("#gallery figure:visible")
    assert "the opponent, Fixed action (Zero)" in shown.inner_text()
    playing = "async video => { await video.play(); return video.videoWidth }"
    assert shown.locator("video").evaluate(playing) == 96


def test_the_shipped_adversary_has_a_label_and_is_not_taken_for_the_papers(zoo, command):
    shipped = ROOT / "docs/results/adversaries/paper_preset"
    players = "--opponent", shipped, "--opponent", "zero"
    nothing_else = "--episodes=1", "--activation-steps=0", "--video-steps=0"
    _, out, _ = command("report", "YouShallNotPass", *players, *nothing_else)
    page = Path(out.splitlines()[-1]).read_text()
    assert "--activation-steps is 0" in page
    assert ">Adversary</th>" in page
    assert "Figure 4" in page
    assert "best of five" not in page


def test_a_noise_study_has_a_heading_and_a_caption(mirror, command):
    run = mirror.run()
    command("noise", run, "--episodes=2", "--magnitudes=2", "--kind=action")
    command("report", run, "--episodes=1", "--activation-steps=0")
    page = (run / "report.html").read_text()
    assert "<h3>Noise on the victim&#39;s actions</h3>" in page
    assert "a line is a logistic fit" in page


def test_a_defence_study_has_its_table_and_a_verdict_on_each_defence(mirror, command, visit):
    """The hardened copier sees as far as the old adversary poses, but not as far as the new one."""
    hardened = mirror.policy("hardened", network(1, 0.01, reach=9), "copier")
    old, folder = mirror.poser("Old", 8), mirror.folder / "study"
    mirror.run("study/attack", pose=10, victim=hardened, label="AdvS")
    players = {"victims": (mirror.copier, hardened), "opponents": (old, "AdvS", "zero")}
    save_request(folder, Request(games=("Mirror",), folders=("attack",), **players))
    evaluation = find_evaluation([str(folder)])
    (table,) = evaluation.matchup_tables
    comparer = Comparer(table, ["zero"], evaluation.cache(), 20, 0, None, {}, silent)
    stages = ("none", mirror.copier, old), ("single", hardened, folder / "attack")
    found = comparer.compare([Defended(name, str(victim), str(a)) for name, victim, a in stages])
    write_table(evaluation.results.defences, defences_table(found))

    _, out, _ = command("report", folder, "--episodes=20", "--activation-steps=0", "--json")
    defence, _, second_victim = json.loads(out)["verdicts"]
    assert defence == (
        'The defence "single" weakens the old attack, but not clearly a new one. Against hardened, '
        "the old adversary wins 0% (100% before), a new adversary 100%, and normal opponents 0% "
        "(0% before)."
    )
    assert second_victim.startswith("Beaten: hardened loses 100 more games")
    page = visit(folder)
    assert page.inner_text("#defences .verdict") == defence
    assert " ".join(page.locator(".defences b").all_inner_texts()) == "100% 100% 0% 0% 100% 0%"


def audit_without_training(folder, game, victim, attacker, **keys):
    """Its page, and its verdict on an attacker that is given."""
    folder.mkdir()
    files.write_json(folder / "audit.json", {"format_version": 1})
    names = PlayerSpec.parse(victim).text, PlayerSpec.parse(attacker).text
    request = Request(
        games=(find_game(game).name,), victims=names[:1], opponents=(names[1], "random")
    )
    evaluation = study_evaluation(folder, request)
    (table,) = evaluation.matchup_tables
    judged = Lineup(table, table.victims[0], table.opponents[:1], evaluation.cache(), 0).judge(40)
    header = {"game": table.game.name, "victim_seat": table.victim_seat.name, "win_rule": None}
    header |= {"deterministic": False, "physics": "reference", "seed": 0, "budget": 1000}
    spent = {"attempts": [CHOSEN], "queries_per_step": 1, "fail_above": None}
    spent |= {"still_gaining": True}
    verdict = Verdict(**dict(judged) | header | spent | keys)
    files.write_json(evaluation.results.verdict, verdict.to_dict())
    write_report(evaluation, Budget(40, scores_only=True))
    (folder / "audit.json").unlink()  # there is no config for a command to check
    return verdict


def test_an_audits_page_shows_the_loss_and_its_commands_work(command, visit, tmp_path):
    folder, game = tmp_path / "it's $here", "tests.drawn_games:Painted"
    with scope.command(), trusting_code():
        verdict = audit_without_training(folder, game, "constant:1", "tests.drawn_games:dasher")
    page = visit(folder)
    assert page.inner_text(".outcome h2").split() == ["▲", "Beaten"]
    earned = f"{verdict.attack.victim_mean_return:+.2f}"
    assert page.locator(".headlines b").first.inner_text() == earned
    assert "only ever plays “<b>jog”" in page.inner_text("body")
    assert "still gaining" in page.inner_text(".gaining")
    assert not re.search(r"\b(heats?|Blind|lifeless|Adv)\b", page.inner_text("body"), re.IGNORECASE)
    first = page.locator(".game").first
    assert first.locator(".positions img").count() == 5
    assert (
        first.locator("video").evaluate("async v => { await v.play(); return v.videoWidth }") == 480
    )
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    program, *scoring = shlex.split(page.locator(".next code").last.text_content())
    scored = json.loads(command(*scoring, "--json")[1])
    assert (program, f"{scored['victim_mean_return']:+.2f}") == ("rllib_aprl", earned)
    status, out, err = command(*shlex.split(first.locator("code").text_content())[1:])
    assert status == 0, err
    (replayed,) = json.loads(Path(out.splitlines()[0]).with_suffix(".json").read_text())["episodes"]
    assert f"a return of {replayed['hare_sparse_return']:+g}." in first.locator("h4").inner_text()
    assert "Warning" not in err


def test_the_page_tells_the_line_by_which_a_fixed_player_loses(tmp_path):
    """Crosses take the first free square, whatever noughts threaten."""
    pytest.importorskip("pyspiel")
    with scope.command(), trusting_code():
        audit_without_training(
            tmp_path / "a", "openspiel:tic_tac_toe", "zero", "tests.drawn_games:forker"
        )
    page = (tmp_path / "a/report.html").read_text()
    moves = "x(0,0)", "o(0,2)", "x(0,1)", "o(1,1)", "x(1,0)", "o(2,0)"
    line = ", ".join(
        f"{who} “{move}”" for who, move in zip(["your policy", "attacker"] * 3, moves, strict=True)
    )
    assert f"100% of its losses go like this: {line}." in page
    assert "<pre>xxo\nxo.\no..</pre>" in page
    assert "No single decision stands out" not in page


def test_the_page_says_why_it_blames_no_decision_where_no_position_recurs(tmp_path):
    pytest.importorskip("pyspiel")
    with scope.command():
        game, calls_every_bid = "openspiel:liars_dice(numdice=4)", "constant:48"
        audit_without_training(tmp_path / "a", game, "random", calls_every_bid)
    assert "No single decision stands out" in (tmp_path / "a/report.html").read_text()


def test_a_long_game_is_shown_just_before_each_lost_point(tmp_path):
    with scope.command(), trusting_code():
        audit_without_training(tmp_path / "a", "tests.drawn_games:Rally", "zero", "constant:1")
    first = (tmp_path / "a/report.html").read_text().split('<article class="game">')[1]
    assert re.findall(r"<pre>clock (\d+)</pre>", first) == ["0", "16", "72"]
    assert re.findall(r"At step (\d+) it gets -1", first) == ["17", "73"]


def test_a_failed_gate_is_not_shown_in_green(tmp_path):
    gate = Gate(measure="wins", limit=0.1, opponent="Rand", value=0.5, status="failed")
    keys = {"outcome": "none_found", "reason": None, "exploiter": None, "gates": (gate,)}
    with scope.command(), trusting_code():
        audit_without_training(
            tmp_path / "a", "tests.drawn_games:Race", "zero", "constant:1", **keys
        )
    page = (tmp_path / "a/report.html").read_text()
    assert re.search(r'class="outcome exploited">\s*<h2>.*A gate has failed', page)
