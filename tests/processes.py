"""For tests that run the command as a process of its own."""

import contextlib
import ipaddress
import sys
import time

import psutil

COMMAND = [sys.executable, "-m", "rllib_aprl"]


def logged_steps(run):
    path = run / "metrics.csv"
    return (
        [int(line.split(",")[0]) for line in path.read_text().split("\n")[1:-1]]
        if path.exists()
        else []
    )


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def addresses(processes):
    found = set()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found |= {a.ip for c in process.net_connections() for a in (c.laddr, c.raddr) if a}
    return {ipaddress.ip_address(address.removeprefix("::ffff:")) for address in found}
