"""A laptop, a head and a worker on a network of their own, which has no way out.

Each has its own home, /tmp and processes, because the start commands stop every Ray that they see.
"""

import contextlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
WORK = ROOT / "runs/cluster_trial"
HOME = Path("/mnt")  # root's, on every machine
KEY = HOME / ".ssh/rllib_aprl"
LAPTOP = "172.31.0.1"  # in the first subnet of an AWS account's default network
NAMESPACES = ["unshare", "--net", "--mount", "--pid", "--uts", "--mount-proc", "--kill-child"]

# The repository is hidden, so that nothing can be read from the laptop's disk.
_BOOT = """
set -e
hostname "$1"
mount --bind "$2/home" /mnt
mount --bind "$3" /mnt/wheels
mount --bind -o ro "$4" /mnt/zoo
mount --bind "$2/tmp" /tmp
for folder in /run /dev/shm "$5"; do mkdir -p "$folder"; mount -t tmpfs none "$folder"; done
mkdir /run/sshd
/usr/sbin/sshd -D -f /dev/null -h /mnt/host_key -o UsePAM=no -o StrictModes=no \
  -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no &
wait
"""


def run(*command: object) -> str:
    done = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if done.returncode:
        raise RuntimeError(f"{command} ended with {done.returncode}:\n{done.stdout[-4000:]}")
    return done.stdout


def wait_until(what: str, condition: Callable[[], object], seconds: float = 300) -> None:
    began = time.monotonic()
    while not condition():
        if time.monotonic() > began + seconds:
            raise RuntimeError(f"Not within {seconds} s: {what}.")
        time.sleep(0.5)
    print(f"{time.monotonic() - began:4.0f} s  {what}", flush=True)


def become_the_laptop() -> None:
    """In this process's own namespaces."""
    shutil.rmtree(laptop := WORK / "laptop", ignore_errors=True)
    for folder in ("home/.ssh", "tmp"):
        (laptop / folder).mkdir(parents=True)
    users = re.sub(
        r"(?m)^root:.*", f"root:*:0:0::{HOME}:/bin/bash", Path("/etc/passwd").read_text()
    )
    (laptop / "passwd").write_text(users)
    for name, target in (("passwd", "/etc/passwd"), ("home", HOME)):
        run("mount", "--bind", laptop / name, target)
    os.environ.update(HOME=str(HOME), RAY_TMPDIR=str(laptop / "tmp"), RAY_USAGE_STATS_ENABLED="0")
    run("ssh-keygen", "-t", "ed25519", "-N", "", "-f", KEY)
    run("ip", "link", "add", "name", "switch", "type", "bridge")
    run("ip", "address", "add", f"{LAPTOP}/24", "dev", "switch")
    for device in ("lo", "switch"):
        run("ip", "link", "set", device, "up")


class Host:
    """Its installation is kept from one trial to the next, unless its folder is deleted."""

    def __init__(self, name: str, address: str, variables: dict[str, str], zoo: Path | None):
        self.name, self.address, self.home = name, address, WORK / name / "home"
        self._zoo = zoo or self.home / "zoo"
        self._boots = 0
        for old in ("runs", ".ray", ".ssh", "logs"):
            shutil.rmtree(self.home / old, ignore_errors=True)
        for folder in (".ssh", "wheels", "zoo", "logs"):
            (self.home / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(f"{KEY}.pub", self.home / ".ssh/authorized_keys")
        variables = variables | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": f"{HOME}/wheels"}
        variables |= {"RLLIB_APRL_ZOO": f"{HOME}/zoo"} if zoo else {}
        (self.home / ".bashrc").write_text(
            "".join(f"export {k}={v}\n" for k, v in variables.items())
        )
        if not (key := self.home / "host_key").exists():
            run("ssh-keygen", "-t", "ed25519", "-N", "", "-f", key)
        with (HOME / ".ssh/known_hosts").open("a") as known:
            known.write(f"{address} {key.with_suffix('.pub').read_text()}")

    def boot(self) -> None:
        shutil.rmtree(temporary := self.home.with_name("tmp"), ignore_errors=True)
        temporary.mkdir()
        for record in self.home.glob("ray_*"):
            record.unlink()
        arguments = self.name, self.home.parent, WORK / "wheels", self._zoo, ROOT
        command = [*NAMESPACES, "bash", "-c", _BOOT, "boot", *map(str, arguments)]
        self._outer = psutil.Popen(command, stdin=subprocess.DEVNULL, cwd="/")
        wait_until(f"the {self.name} is up", lambda: self.runs("[listener]"))
        self._boots += 1
        cable, inside = f"{self.name}{self._boots}", ("nsenter", "-t", self._outer.pid, "-n", "ip")
        run("ip", "link", "add", "name", cable, "type", "veth", "peer", "name", "eth0")
        run("ip", "link", "set", "eth0", "netns", self._outer.pid)
        run("ip", "link", "set", cable, "master", "switch", "up")
        run(*inside, "address", "add", f"{self.address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            run(*inside, "link", "set", device, "up")
        run(*inside, "route", "add", "default", "via", LAPTOP)  # Ray finds its address by this

    def pull_the_plug(self) -> None:
        self._outer.kill()
        self._outer.wait()

    def runs(self, title: str) -> list[psutil.Process]:
        found = []
        for process in self._outer.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                found += [process] * (title in " ".join(process.cmdline()))
        return found

    def log(self, name: str) -> str:
        path = self.home / "logs" / name
        return path.read_text() if path.exists() else ""


def cut_connections() -> None:
    """As closing the lid does. Only this trial's processes can be seen from here."""
    own = Path("/proc/self/ns/net").readlink()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.name() == "ssh" and Path(f"/proc/{process.pid}/ns/net").readlink() == own:
                process.kill()
