"""Signals within this process. `tests/cli/test_process.py` sends them to a real one."""

import os
import signal
from contextlib import contextmanager

import pytest

from rllib_aprl.progress import stop_asked
from rllib_aprl.training.run.interrupts import deferred_interrupts, prompt_interrupts

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


@contextmanager
def on_hang_up(handler):
    before = signal.signal(signal.SIGHUP, handler)
    yield
    assert signal.signal(signal.SIGHUP, before) == handler


def unheard(*_):
    pytest.fail("the signal would have ended the process")


def truncated(*names):
    try:
        for name in names:
            signal.raise_signal(getattr(signal, f"SIG{name}"))
    except KeyboardInterrupt:
        return True
    return False


@pytest.mark.parametrize("names", ["HUP HUP", "INT HUP", "HUP TERM"])
def test_a_hang_up_asks_for_a_save_and_never_cuts_one_short(names):
    with on_hang_up(unheard), prompt_interrupts():
        with deferred_interrupts() as interrupted:
            assert not truncated(*names.split())
            assert interrupted.is_set()
        assert not truncated("HUP")  # while the status is written, or results are uploaded
    assert not stop_asked.is_set()


def test_a_second_ctrl_c_stops_at_once():
    with on_hang_up(unheard), deferred_interrupts():
        assert [truncated(name) for name in ("INT", "HUP", "INT")] == [False, False, True]


def test_between_runs_a_hang_up_interrupts_once():
    with on_hang_up(unheard), prompt_interrupts():
        assert [truncated("HUP"), truncated("HUP")] == [True, False]


def test_under_nohup_the_work_goes_on():
    with on_hang_up(signal.SIG_IGN), prompt_interrupts():
        assert not truncated("HUP")
        with deferred_interrupts() as interrupted:
            assert not truncated("HUP")
            assert not interrupted.is_set()


def test_a_command_leaves_its_host_s_signals_as_they_were(command):
    before = signal.getsignal(signal.SIGTERM)
    with on_hang_up(unheard):
        assert command("--version")[0] == 0
    assert signal.getsignal(signal.SIGTERM) == before
