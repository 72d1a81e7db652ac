import re

import pytest

from tests.manual.examples import PAGES, python_blocks
from tests.support import ROOT


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    ("page", "marker", "printed"),
    [
        ("training.md", "overrides", "'episodes': 2"),
        ("players.md", "Corners", "The opponent wins 100%."),
        ("interface.md", "Curry", "paper earns 1.0"),
        ("interface.md", "runner", "The winner is the runner"),
    ],
)
def test_python_examples_run(page, marker, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (example,) = (each for each in python_blocks(page) if marker in each)
    exec(example, {})
    assert printed in capsys.readouterr().out


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`(\w+/[\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 10
    assert [name for name in named if not (ROOT / "rllib_aprl" / name).is_file()] == []
