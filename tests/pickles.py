"""A harmless pickle that shows whether it was run, and a way to put it in a checkpoint."""

import hashlib
import json


class Marker:
    """Unpickling it makes an empty file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def plant(checkpoint, name, content):
    """With its checksum, which anyone can compute."""
    (checkpoint / name).parent.mkdir(parents=True, exist_ok=True)
    (checkpoint / name).write_bytes(content)
    manifest = json.loads((checkpoint / "manifest.json").read_text())
    manifest["sha256"][name] = hashlib.sha256(content).hexdigest()
    (checkpoint / "manifest.json").write_text(json.dumps(manifest))
