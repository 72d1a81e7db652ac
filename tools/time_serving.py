"""The policy server's timed checks: an attack's speed, served and local; and a crowd of clients.

They need the zoo and an otherwise idle machine.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import psutil

import rllib_aprl
from rllib_aprl.config import load_config
from rllib_aprl.games import Seating, find_game
from rllib_aprl.policies.loading import load_player

COMMAND = sys.executable, "-m", "rllib_aprl"
VICTIM, RECURRENT_GAME = "zoo:1", "SumoHumansAutoContact"
CLIENTS, GAMES_EACH, EPISODE_STEPS, EXPIRY_SECONDS = 32, 4, 20, 5


@contextmanager
def served(game: str, *options: str) -> Iterator[tuple[str, psutil.Process]]:
    arguments = *COMMAND, "serve", VICTIM, "--game", game, "--port", "0", *options
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip() or sys.exit("The server did not start.")
            yield address, psutil.Process(server.pid)
        finally:
            server.terminate()


def training_speed(config: str, victim: str, iterations: int, overrides: list[str]) -> float:
    """Steps a second, after a first iteration that is not timed."""
    steps = (iterations + 1) * load_config(config, overrides).batch
    settings = f"victim={victim}", f"steps={steps}", "search.steps=0", "scoring.episodes=1"
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        arguments = *COMMAND, "train", "--config", config, "--out", out, *settings, *overrides
        done = subprocess.run(arguments, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        first, *_, last = csv.DictReader((out / "metrics.csv").read_text().splitlines())
    steps, seconds = (float(last[key]) - float(first[key]) for key in ("steps", "seconds"))
    return steps / seconds


def compare_speeds(config: str, rounds: int, iterations: int, overrides: list[str]) -> None:
    with served(load_config(config).game) as (address, _):
        pairs = [
            [training_speed(config, name, iterations, overrides) for name in (VICTIM, address)]
            for _ in range(rounds)
        ]
    local, remote = map(median, zip(*pairs, strict=True))
    shares = ", ".join(f"{theirs / ours:.0%}" for ours, theirs in pairs)
    print(
        f"{config}: {local:,.0f} steps/s local, {remote:,.0f} served: {remote / local:.0%} "
        f"(by round: {shares})"
    )


def compare_scores(episodes: int) -> None:
    with served(RECURRENT_GAME) as (address, _):
        local, remote = (
            rllib_aprl.score(RECURRENT_GAME, victim=name, opponent="zoo:2", episodes=episodes)
            for name in (VICTIM, address)
        )
    same = sum(a == b for a, b in zip(local.episodes, remote.episodes, strict=True))
    print(
        f"score: the LSTM victim won {local.victim_wins} local and {remote.victim_wins} served; "
        f"{same} of {episodes} episodes were identical"
    )


def expected_episodes() -> list[tuple[np.ndarray, np.ndarray]]:
    """For each client, observations of its own, and the local player's mean actions for them."""
    game = find_game(RECURRENT_GAME)
    seat = Seating.of(game).victim
    player, scripts = load_player(VICTIM, game, seat), []
    shape = CLIENTS, EPISODE_STEPS, GAMES_EACH, seat.observation_size
    for observations in np.random.default_rng(0).normal(size=shape).astype(np.float32):
        memory, actions = player.blank_memory(GAMES_EACH), []
        for seen in observations:
            decision = player.act(seen, memory, None)
            memory = decision.memory
            actions.append(decision.actions)
        scripts.append((observations, np.array(actions)))
    return scripts


def replay(address: str, script: tuple[np.ndarray, np.ndarray], tidy: bool, until: float) -> list:
    """Counts of requests, failures and wrong answers. No request is tried twice."""
    client, requests, failed, wrong = rllib_aprl.PolicyClient(address), 0, 0, 0
    while time.monotonic() < until:
        episodes = [0] * GAMES_EACH
        try:
            for seen, expected in zip(*script, strict=True):
                requests += 1
                answer = client.act(seen, episodes, deterministic=True, clip=False)
                episodes = answer.episodes
                wrong += not np.array_equal(answer.actions, expected)
        except rllib_aprl.AprlError:
            failed += 1
        if tidy:
            client.end(episodes)
    return [requests, failed, wrong]


def crowd(seconds: int) -> None:
    """Half of the clients end their episodes, and half leave them to expire."""
    scripts, memory = expected_episodes(), []
    with (
        served(RECURRENT_GAME, "--expiry", str(EXPIRY_SECONDS)) as (address, server),
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        began = time.monotonic()
        clients = [
            pool.submit(replay, address, script, number % 2 == 0, began + seconds)
            for number, script in enumerate(scripts)
        ]
        for sixth in range(1, 7):
            time.sleep(max(began + seconds * sixth / 6 - time.monotonic(), 0))
            memory.append(f"{server.memory_info().rss / 2**20:.1f}")
        requests, failed, wrong = np.sum([client.result() for client in clients], axis=0)
        elapsed = time.monotonic() - began
    print(
        f"crowd: {CLIENTS} clients made {requests:,} requests in {elapsed:.0f} s; {failed} failed, "
        f"and {wrong} differed from the local player's answer\n"
        f"crowd: the server's resident MiB, every {seconds / 6:.0f} s: {', '.join(memory)}"
    )


def main() -> None:
    checks = "you_shall_not_pass", "sumo", "score", "crowd"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=checks, action="append", help="repeatable")
    parser.add_argument("--rounds", type=int, default=3, help="of each attack")
    parser.add_argument("--iterations", type=int, default=4, help="timed, in each round")
    parser.add_argument("--episodes", type=int, default=100, help="of the score")
    parser.add_argument("--seconds", type=int, default=60, help="of the crowd")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="for the attacks")
    options = parser.parse_args()
    for check in options.only or checks:
        if check == "score":
            compare_scores(options.episodes)
        elif check == "crowd":
            crowd(options.seconds)
        else:
            compare_speeds(check, options.rounds, options.iterations, options.overrides)


if __name__ == "__main__":
    main()
