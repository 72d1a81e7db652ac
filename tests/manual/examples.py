"""What the manual and the commands' help tell a reader to type."""

import re
import shlex

from tests.support import ROOT
from tools.record_interface import commands

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PLACEHOLDERS = {"GAME": "RockPaperScissors", "P": "zero", "PLAYER": "zero", "FILE": "sweep"}


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def typed_in(text):
    """The arguments of each indented command, without what it shows in brackets as optional."""
    lines = re.findall(r"^ +rllib_aprl (.*)", re.sub(r" \\\n +", " ", text), re.MULTILINE)
    plain = (re.sub(r" \[(--|key=|game=|[A-Z]+\])[^]]*\]?| > \S+", "", line) for line in lines)
    words = (shlex.split(line, comments=True) for line in plain)
    return [tuple(PLACEHOLDERS.get(word, word) for word in line) for line in words]


def manual_commands():
    return {line for page in PAGES for line in typed_in(page.read_text())}


def help_commands():
    return {line for _, command in commands() for line in typed_in(command.help)}
