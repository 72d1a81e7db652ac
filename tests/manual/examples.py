"""What the manual and the commands' help tell a reader to type."""

import re
import shlex

from tests.support import ROOT
from tools.record_interface import commands

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def typed_in(text):
    """The arguments of each indented command, without what it shows in brackets as optional."""
    lines = re.findall(r"^ +rllib_aprl (.*)", re.sub(r" \\\n +", " ", text), re.MULTILINE)
    plain = (re.sub(r" \[(--|key=|game=|[A-Z]+\])[^]]*\]?| > \S+", "", line) for line in lines)
    return [tuple(shlex.split(line, comments=True)) for line in plain]


def every_command():
    texts = [page.read_text() for page in PAGES] + [command.help for _, command in commands()]
    return sorted({arguments for text in texts for arguments in typed_in(text)})
