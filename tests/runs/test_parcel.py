import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from rllib_aprl.runs import parcel

NAMES = "run.json", "metrics.csv", "checkpoints/a/state", "checkpoints/a/manifest.json", "policy/w"


def contents(folder):
    return {name: (folder / name).read_bytes() for name in parcel.listing(folder)}


@given(st.lists(st.lists(st.tuples(st.sampled_from(NAMES), st.booleans()), max_size=4), max_size=6))
def test_parcels_keep_a_copy_equal(rounds):
    with tempfile.TemporaryDirectory() as here, tempfile.TemporaryDirectory() as there:
        packer, size = parcel.Packer(Path(here)), 0
        for changes in rounds:
            for name, keeps in changes:
                path, size = Path(here, name), size + 1
                path.parent.mkdir(parents=True, exist_ok=True)
                if name == "metrics.csv":
                    with path.open("a") as log:
                        log.write(f"{size}\n")
                elif keeps:
                    path.write_text("x" * size)
                else:
                    path.unlink(missing_ok=True)
            packer.pack().unpack(Path(there))
            assert contents(Path(there)) == contents(Path(here))


def test_nothing_is_copied_before_what_it_vouches_for():
    order = sorted(["sweep.json", *(f"t/{name}" for name in NAMES)], key=parcel.copying_order)
    names = "metrics.csv", "state", "manifest.json", "w", "run.json", "sweep.json"
    assert tuple(Path(name).name for name in order) == names
