import asyncio
import os
import random
import select

import numpy as np
import pytest
import sbh
from support import PATIENCE, eventually


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


async def started(coroutine):
    task = asyncio.create_task(coroutine)
    await asyncio.sleep(0)
    assert not task.done()
    return task


def test_stream_with_back_pressure(arena):
    async def produce():
        with arena.channel("stream", "send", capacity=8) as sender:
            for number in range(200):
                await sender.send_async(np.array(number))

    async def main():
        receiver = arena.channel("stream", "receive", capacity=8, eof=True)
        producer = asyncio.create_task(produce())
        numbers = [int(array) async for array in receiver]
        await producer
        return numbers

    assert run(main()) == list(range(200))


def test_descriptor_wakes_every_waiting_task(channel, monkeypatch):
    monkeypatch.setattr("sbh._aio.WAIT_SLICE_MS", 2000 * PATIENCE)

    async def main():
        tasks = [await started(channel.receive_async(raw=True)) for _ in range(5)]
        for number in range(5):
            await channel.send_async(bytes([number]))
        return await asyncio.gather(*tasks)

    assert sorted(block[0] for block in run(main())) == [0, 1, 2, 3, 4]


def test_descriptor_made_after_a_send_is_readable(channel):
    channel.send(b"early")
    assert select.select([channel], [], [], PATIENCE)[0] == [channel]
    assert channel.receive(0)[:] == b"early"


def count_descriptors():
    return len(os.listdir("/proc/self/fd"))


def borrow_waker(channel):
    """Send until the daemon has lent the socket that wakes the descriptor; a slow one does not."""
    channel.fileno()
    before = count_descriptors()

    def has_borrowed():
        channel.send(b"")
        channel.receive(0)
        with pytest.raises(BlockingIOError):
            channel.receive(0)
        return count_descriptors() > before

    eventually(has_borrowed)


def test_cancellation_loses_no_block_and_no_descriptor(channel):
    generator = random.Random(3)
    borrow_waker(channel)

    async def main():
        outcomes, descriptor_counts = set(), set()
        for number in range(300):
            task = await started(channel.receive_async())
            channel.send(np.array(number))
            for _ in range(generator.randrange(5)):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            outcomes.add(task.cancelled())
            assert (channel.receive(0) if task.cancelled() else task.result()) == number
            descriptor_counts.add(count_descriptors())
        assert outcomes == {True, False} and len(descriptor_counts) == 1

    run(main())


def test_cancelled_send_keeps_the_block(arena, channel):
    async def main():
        channel.send(b"1")
        channel.send(b"2")
        block = arena.copy(b"3")
        with pytest.raises(BlockingIOError):
            await channel.send_async(block, timeout=0.01)
        task = await started(channel.send_async(block))
        task.cancel()
        await asyncio.wait([task])
        assert [channel.receive(0)[:], channel.receive(0)[:], block[:]] == [b"1", b"2", b"3"]

    run(main())


def test_timeout(channel):
    with pytest.raises(BlockingIOError):
        run(channel.receive_async(0.01))
    with pytest.raises(ValueError, match="timeout"):
        run(channel.receive_async(-1))


def test_closing_ends_a_wait(name):
    async def main():
        with sbh.Arena(name) as arena:
            task = await started(arena.channel("idle").receive_async())
        await task

    with pytest.raises(ValueError, match="closed"):
        run(main())
