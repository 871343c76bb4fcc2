import errno
import select
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PATIENCE, eventually, is_asleep, live_blocks, start_waiting


def fill(channel):
    channel.send(b"1")
    channel.send(b"2")


def test_send_moves_the_hold_unless_it_fails(arena, channel):
    sent, refused = arena.copy(b"1"), arena.copy(b"3")
    channel.send(sent)
    channel.send(b"2")
    for item in (refused, b"copied", np.ones(3), arena.zeros(3)):
        with pytest.raises(BlockingIOError):
            channel.send(item, 0)
    del item
    assert not sent.held and refused.held and live_blocks(arena) == 3
    assert [channel.receive()[:], channel.receive()[:]] == [b"1", b"2"]


@pytest.mark.parametrize("seconds", [0.0001, 0.3])
def test_timeouts_are_never_early(arena, channel, seconds):
    for wait, error in (
        (channel.receive, BlockingIOError),
        (lambda timeout: arena.lookup("absent", timeout), FileNotFoundError),
    ):
        start = time.monotonic()
        with pytest.raises(error):
            wait(timeout=seconds)
        assert time.monotonic() - start >= seconds


def test_directions_and_eof(arena):
    receiver = arena.channel("pipe", "receive", eof=True)
    with arena.channel("pipe", "send") as sender:
        fill(sender)
        for wrong_way in (sender.receive, lambda: receiver.send(b"")):
            with pytest.raises(OSError) as error:
                wrong_way()
            assert error.value.errno == errno.EBADF
    assert [bytes(block) for block in receiver] == [b"1", b"2"]
    with pytest.raises(BrokenPipeError):
        receiver.receive()
    assert repr(receiver) == f"<sbh.Channel 'pipe' in '{arena.name}', receive>"


def test_drop_oldest(arena, channel):
    camera = arena.channel(channel.name, "send", drop_oldest=True)
    for number in range(5):
        camera.send(np.array(number))
    assert [channel.receive(), channel.receive()] == [3, 4]


def test_select(channel):
    def is_ready(timeout):
        return select.select([channel], [], [], timeout)[0] == [channel]

    channel.fileno()
    with pytest.raises(BlockingIOError):
        channel.receive(0)
    assert not is_ready(0)
    channel.send(b"wake")
    assert is_ready(PATIENCE) and channel.receive(0)[:] == b"wake"


def test_nothing_closes_under_a_waiting_receiver(arena, channel):
    received = start_waiting(channel.receive)
    for close in (channel.close, arena.close):
        with pytest.raises(OSError, match="another thread") as error:
            close()
        assert error.value.errno == errno.EBUSY
    channel.send(b"at last")
    assert received.result(PATIENCE)[:] == b"at last"
    channel.close()


def test_block_is_untouchable_while_a_thread_waits_to_send_it(arena, channel):
    fill(channel)
    block = arena.copy(b"3")
    sent = start_waiting(channel.send, block)
    for use in (block.free, lambda: memoryview(block), lambda: arena.give(block)):
        with pytest.raises(OSError, match="waiting to send"):
            use()
    assert [channel.receive()[:] for _ in range(3)] == [b"1", b"2", b"3"]
    sent.result(PATIENCE)
    assert not block.held


def test_lookup_waits_for_the_name(arena):
    found = start_waiting(arena.lookup, "late", None)
    with pytest.raises(OSError, match="another thread"):
        arena.close()
    arena.publish("late", b"here")
    assert found.result(PATIENCE)[:] == b"here"


def test_end_of_with_ends_other_threads_waits(arena, channel):
    with arena:
        waits = [start_waiting(channel.receive), start_waiting(arena.lookup, "never", None)]
    for wait in waits:
        with pytest.raises(ValueError, match="closed"):
            wait.result(PATIENCE)


def test_threads_share_a_channel(channel):
    def send(first):
        for number in range(first, first + 500):
            channel.send(np.full(4, number))

    def receive(_):
        return [int(channel.receive(PATIENCE)[3]) for _ in range(500)]

    with ThreadPoolExecutor(6) as pool:
        sends = pool.map(send, (0, 500, 1000))
        numbers = [number for batch in pool.map(receive, range(3)) for number in batch]
        list(sends)
    assert sorted(numbers) == list(range(1500))


@pytest.mark.parametrize(
    "wait",
    ["channel.receive()", "next(channel)", "while True: channel.send(b'')", "lookup('x', None)"],
)
def test_ctrl_c_ends_a_wait(arena, channel, wait):
    # Filled beforehand, since the child also sleeps while the daemon leases it its first block.
    if "send" in wait:
        channel.send(b"")
        channel.send(b"")
    code = f"""if True:
        import signal, sbh
        signal.signal(signal.SIGINT, signal.default_int_handler)
        arena = sbh.Arena({arena.name!r})
        channel, lookup = arena.channel({channel.name!r}), arena.lookup
        try:
            print(flush=True)
            {wait}
        except KeyboardInterrupt:
            print("interrupted")
    """
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        eventually(lambda: is_asleep(child.pid))
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=PATIENCE)[0] == b"interrupted\n"
    if "send" in wait:
        assert [channel.receive(0)[:], channel.receive(0)[:]] == [b"", b""]


def test_wait_goes_on_after_a_handler_that_returns(channel):
    previous = signal.signal(signal.SIGALRM, lambda *_: channel.send(b"from the handler"))
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        assert channel.receive(PATIENCE)[:] == b"from the handler"
    finally:
        signal.signal(signal.SIGALRM, previous)
