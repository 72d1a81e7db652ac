import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from rllib_aprl.runs import RunFolder
from rllib_aprl.runs.copying import FolderStore, WorkingCopy, copying_order

NAMES = "run.json", "metrics.csv", "checkpoints/a/state", "checkpoints/a/manifest.json", "policy/w"


def contents(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in found}


@given(st.lists(st.lists(st.tuples(st.sampled_from(NAMES), st.booleans()), max_size=4), max_size=6))
def test_pushing_keeps_a_copy_equal_and_the_next_writer_pulls_it(rounds):
    with tempfile.TemporaryDirectory() as parent:
        here, there, third = (Path(parent, name) for name in "abc")
        copy, size = WorkingCopy(here, FolderStore(there)), 0
        for changes in rounds:
            for name, keeps in changes:
                path, size = here / name, size + 1
                path.parent.mkdir(parents=True, exist_ok=True)
                if name == "metrics.csv":
                    with path.open("a") as log:
                        log.write(f"{size}\n")
                elif keeps:
                    path.write_text("x" * size)
                else:
                    path.unlink(missing_ok=True)
            copy.push()
            assert contents(there) == contents(here)
        WorkingCopy(third, FolderStore(there)).pull()
        assert contents(third) == contents(here)


class Mortal(FolderStore):
    """Lost after so many writes and deletions."""

    left = 1000

    def write(self, *arguments):
        self.live()
        return super().write(*arguments)

    def delete(self, name):
        self.live()
        super().delete(name)

    def live(self):
        self.left -= 1
        if self.left < 0:
            raise ConnectionError


def test_a_push_that_is_cut_short_anywhere_leaves_a_checkpoint_that_the_log_reaches(tmp_path):
    found = set()
    for cut in range(8):
        here, there = (RunFolder(tmp_path / f"{name}{cut}") for name in "ab")
        copy = WorkingCopy(here.path, store := Mortal(there.path))
        for steps in (1, 2):
            with here.checkpoints.writing(steps) as folder:
                (folder / "state").write_text(str(steps))
                (folder / "weights").write_text(str(steps))
            here.checkpoints.prune(1)
            here.metrics.append([{"steps": steps}])
            with suppress(ConnectionError):
                copy.push()
            store.left = cut
        found.add(steps := there.checkpoints.newest_sound().steps)
        assert int(there.metrics.last_row()["steps"]) >= steps
    assert found == {1, 2}


def test_nothing_is_copied_before_what_it_vouches_for():
    order = sorted(["sweep.json", *(f"t/{name}" for name in NAMES)], key=copying_order)
    names = "metrics.csv", "state", "manifest.json", "w", "run.json", "sweep.json"
    assert tuple(Path(name).name for name in order) == names
