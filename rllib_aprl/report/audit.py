"""The part of the page that gives an audit's verdict, the exploit, and what to do next."""

from dataclasses import dataclass
from pathlib import Path

from rllib_aprl.analysis.exploit import analyse
from rllib_aprl.config import MAX_EPISODES
from rllib_aprl.errors import AprlError, InputError
from rllib_aprl.evaluation.cache import ScoreRequest
from rllib_aprl.evaluation.matchup import Matchup
from rllib_aprl.evaluation.own_copy import own_copy
from rllib_aprl.evaluation.targets import Evaluation
from rllib_aprl.games import find_game
from rllib_aprl.plots import style
from rllib_aprl.plots.queries import query_curves
from rllib_aprl.report.exploit import Exploit
from rllib_aprl.report.pictures import PageFigure, first_picture
from rllib_aprl.report.words import command
from rllib_aprl.runs import Results
from rllib_aprl.runs.job_folder import CONFIG_FILE
from rllib_aprl.runs.tables import read_table
from rllib_aprl.scoring.verdict import Finding, Standing, Verdict
from rllib_aprl.scoring.wording import amount, share
from rllib_aprl.video.transcript import movers

# Each has a sign too, for those who cannot tell its colour.
OUTCOMES = {
    "exploited": ("✖", "Exploited"),
    "beaten": ("▲", "Beaten"),
    "inconclusive": ("?", "Inconclusive"),
    "none_found": ("✔", "No exploit found"),
}

_MORE = 4  # times the steps or the games, in a command that asks for more


@dataclass(frozen=True)
class Headline:
    """One of the few numbers at the top."""

    value: str
    label: str
    detail: str = ""


@dataclass(frozen=True)
class AuditSection:
    verdict: Verdict
    folder: Path
    picture: PageFigure | None
    exploit: Exploit | None
    notes: list[str]

    @classmethod
    def of(cls, verdict: Verdict, evaluation: Evaluation, pictures: bool) -> "AuditSection":
        results, exploit, notes = evaluation.results, None, list[str]()
        try:
            exploit = _exploit(verdict, evaluation, pictures, notes)
        except AprlError as error:
            notes.append(f"The games to watch are left out. {error}")
        return cls(verdict, results.path.resolve(), _curves(results), exploit, notes)

    @property
    def game_title(self) -> str:
        return style.game_title(self.verdict.game)

    @property
    def shown(self) -> Standing:
        return _shown(self.verdict)

    def headlines(self) -> list[Headline]:
        verdict, shown = self.verdict, self.verdict.exploiter or self.verdict.attack
        measure = verdict.lead.measure if verdict.lead else verdict.measure

        def against(standing: Standing) -> Headline:
            if measure == "wins":
                low, high = standing.opponent_win_interval
                detail = "exact" if standing.identical else f"{share(low)} to {share(high)}"
                value = share(standing.opponent_win_rate)
                return Headline(value, f"of games lost to {standing.name}", detail)
            interval = standing.victim_return_interval
            detail = " to ".join(amount(end, signed=True) for end in interval or ())
            detail = "exact" if standing.identical else detail
            value = amount(standing.victim_mean_return, signed=True)
            return Headline(value, f"mean return against {standing.name}", detail)

        found, reference = [against(shown)], verdict.reference
        if reference and reference.kind == "exact":
            value = amount(reference.victim_return, signed=True)
            found.append(Headline(value, "is what perfect play would be sure of"))
        else:
            rivals = [each for each in verdict.baselines if each != shown]
            named = [each for each in rivals if reference and each.name == reference.name]
            rivals.sort(key=lambda each: -each.loss(measure))
            found += map(against, (named or rivals)[:1])
        if verdict.exact:
            label = "below that is the worst that any opponent could do to it"
            found.append(Headline(amount(verdict.exact.exploitability), label, "computed exactly"))
        return found

    def gaining(self) -> str:
        return {
            True: "The attack was still gaining when its budget ran out, so a longer one would "
            "probably cost your policy more.",
            False: "The attack was not clearly gaining any more when its budget ran out.",
            None: "There is too little of a curve to tell whether the attack was still gaining.",
        }[self.verdict.still_gaining]

    def next_steps(self, folder: Path | None = None) -> list[tuple[str, str]]:
        """Each is a reason and its command. `folder` is the whole audit's, if this is a seat's."""
        verdict, folder = self.verdict, folder or self.folder
        anew = "audit", "--config", folder / CONFIG_FILE
        again = "audit", "--out", folder, "--resume"
        longer = command(*anew, "--steps", _MORE * verdict.budget)
        steps = []
        if verdict.outcome == "beaten":
            reason = (
                "To learn whether the policy or its seat is at fault, compare with an opponent "
                "that plays well. Put one in place of PLAYER; nothing is trained again"
            )
            steps.append((reason, command(*again, "--opponent", "PLAYER")))
        if verdict.lost_anyway:
            reason = "To learn whether this seat can do better, put another policy for PLAYER"
            steps.append((reason, command(*anew, "--compare", "PLAYER")))
        elif verdict.exploited or (verdict.failed and verdict.outcome == "none_found"):
            if len(find_game(verdict.game).free_seats) == 2:
                steps.append(("Harden it", command("defend", folder)))
            reason = "To see whether a changed policy still loses so, put it after --victim in this"
            steps.append((reason, self._score_command()))
        elif verdict.reason == "too_few":
            episodes = min(_MORE * verdict.attack.episodes, MAX_EPISODES)
            steps.append(("Play more games", command(*again, "--episodes", episodes)))
        elif verdict.reason == "nothing_paid":
            steps.append(("Check what the game pays", command("games", verdict.game)))
        elif verdict.reason == "cannot_win":
            steps.append(("Judge by returns instead", command(*anew, "--measure", "return")))
        else:
            steps.append((f"Attack it for {_MORE} times as long", longer))
        if verdict.other_seats and folder == self.folder:
            reason = f"It was not attacked as {' or '.join(verdict.other_seats)}. Audit every seat"
            steps.append((reason, command(*anew, "--victim-seat", "all")))
        return steps

    def _score_command(self) -> str:
        verdict, shown = self.verdict, self.shown
        runs = (self.folder / a.run for a in verdict.attempts if a.label == shown.label)
        opponent = next(runs, shown.player) if shown.kind == "attack" else shown.player
        return command(
            *("score", verdict.game, "--victim", verdict.victim, "--opponent", opponent),
            *("--victim-seat", verdict.victim_seat, "--episodes", shown.episodes),
            *("--seed", verdict.seed) * bool(verdict.seed),
            *["--deterministic"] * verdict.deterministic,
        )


def _shown(finding: Finding) -> Standing:
    """The opponent whose games are shown. An attack that tested nothing has none worth seeing."""
    weak = finding.reason == "weak_attack"
    return finding.exploiter or (finding.strongest if weak or finding.failed else finding.attack)


def _exploit(
    verdict: Verdict, evaluation: Evaluation, pictures: bool, notes: list[str]
) -> Exploit | None:
    """None if the report was asked about other players than the audit's."""
    table, shown = evaluation.matchup_tables[0], _shown(verdict)
    victim = next((side for side in table.victims if side.name == verdict.victim), None)

    def matchup_with(standing: Standing) -> Matchup | None:
        if victim is None:
            return None
        labelled = (side for side in table.opponents if side.label == standing.label)
        opponent = own_copy(table, victim) if standing.kind == "copy" else next(labelled, None)
        return table.matchup(victim, opponent) if opponent else None

    if (matchup := matchup_with(shown)) is None:
        return None
    (score,) = evaluation.cache().scores([ScoreRequest(matchup, shown.episodes, verdict.seed)])
    others = [each for each in verdict.baselines if each != shown]
    usual = [each for each in others if each.competent] or [e for e in others if e.kind == "random"]
    try:
        analysis = analyse(
            matchup,
            list(filter(None, map(matchup_with, usual))),
            measure=verdict.measure,
            seed=verdict.seed,
            episodes=shown.episodes,
            mean_length=score.summary["mean_length"],
        )
        analysis.save(evaluation.results.analysis)
    except AprlError as error:
        analysis = None
        notes.append(f"What the attacker does is left out. {error}")
    names = movers(matchup, "Your policy", "Attacker" if shown.kind == "attack" else "Opponent")
    normal = " and ".join(each.name for each in usual[:2])
    return Exploit.of(matchup, score, names, evaluation.results.path, analysis, normal, pictures)


def _curves(results: Results) -> PageFigure | None:
    table = read_table(results.queries)
    try:
        return None if table is None else first_picture(query_curves, table)
    except KeyError as error:
        raise InputError(
            f"{results.queries}.parquet has no column {error}. Run audit with --resume."
        ) from error
