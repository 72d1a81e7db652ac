"""Someone else's simulator, which knows only the documented routes: `simulator.py ADDRESS`.

It plays ten rounds of rock-paper-scissors against a victim that shows its move beforehand.
"""

import json
import random
import sys
import urllib.error
import urllib.request

GAMES, ROUNDS = 12, 10

opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
moves = random.Random(0)


class Game:
    def __init__(self):
        self.rounds = self.score = self.reward = 0
        self.shown = moves.randrange(3)

    def play(self, move):
        self.reward = (0, 1, -1)[(move - self.shown) % 3]
        self.rounds, self.score = self.rounds + 1, self.score + self.reward
        self.shown = moves.randrange(3)
        return self


games, episodes = [Game() for _ in range(GAMES)], [0] * GAMES
while True:
    report = {
        "episodes": episodes,
        "observations": [[int(game.shown == move) for move in range(3)] for game in games],
        "rewards": [game.reward for game in games],
        "terminated": [game.rounds == ROUNDS for game in games],
        "won": [game.score > 0 for game in games],
    }
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{sys.argv[1]}/v1/step", json.dumps(report).encode(), headers)
    try:
        answer = json.load(opener.open(request))
    except urllib.error.HTTPError as error:
        sys.exit(0 if error.code == 410 else error.read().decode())
    episodes = answer["episodes"]
    rows = zip(games, episodes, answer["actions"], strict=True)
    games = [game.play(move) if episode else Game() for game, episode, (move,) in rows]
