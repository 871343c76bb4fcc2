import array
import errno
import io
import resource

import numpy as np
import pytest
import sbh
from support import eventually, live_blocks, sbhctl, usage


def test_block_is_a_buffer(arena):
    block = arena.alloc(8, zero=True)
    assert (len(block), bytes(block)) == (8, bytes(8))
    block[:3] = b"abc"
    block[-1] = 7
    np.frombuffer(block, "u1")[3] = 100
    assert (block[:4], block[7], block[::4]) == (b"abcd", 7, b"a\0")
    assert io.BytesIO(b"12345678").readinto(block) == 8 and block[:] == b"12345678"
    assert arena.offset(memoryview(block)[3:]) == block.offset + 3
    assert arena.offset(b"elsewhere") == 0
    assert block.arena is arena and "8 bytes" in repr(block)
    with pytest.raises(IndexError):
        block[8]
    with pytest.raises(TypeError):
        del block[0]


@pytest.mark.parametrize("size", [0, 100, 5000, 3 << 20])
@pytest.mark.parametrize("align", [0, 64, 4096])
def test_zeroed_and_aligned(arena, size, align):
    arena.alloc(size, align=align)[:] = b"\xff" * size
    block = arena.alloc(size, align=align, zero=True)
    assert block[:] == bytes(size) and block.offset % (align or 16) == 0


@pytest.mark.parametrize(
    "data",
    [b"", b"bytes", bytearray(2 << 20), memoryview(b"strided")[::2], array.array("d", [1, 2])],
    ids=lambda data: type(data).__name__,
)
def test_bytes_arrive_as_a_plain_block(carry, data):
    block = carry(data)
    assert type(block) is sbh.Block and bytes(block) == bytes(data)


def test_block_crosses_without_a_copy(arena, carry):
    block = arena.copy(b"same")
    offset = block.offset
    assert carry(block).offset == offset


def test_every_way_of_dropping_a_hold(arena):
    freed, collected, scoped = arena.alloc(1), arena.alloc(1), arena.alloc(1)
    assert live_blocks(arena) == 3
    freed.free()
    freed.free()
    del collected
    with scoped:
        assert scoped.held
    assert live_blocks(arena) == 0 and not scoped.held
    for use in (bytes, len, arena.give, sbh.Block.retain):
        with pytest.raises(ValueError, match="freed"):
            use(freed)


def test_retain(arena):
    first = arena.copy(b"shared")
    second = first.retain()
    first.free()
    assert second[:] == b"shared" and live_blocks(arena) == 1


def test_resize(arena):
    block = arena.copy(b"grow")
    block.resize(1 << 20)
    assert (len(block), block[:4]) == (1 << 20, b"grow")
    with block.retain(), pytest.raises(OSError) as error:
        block.resize(5)
    assert error.value.errno == errno.EBUSY
    block.resize(0)
    assert block.held and block[:] == b"" and live_blocks(arena) == 1


def page_faults_in_filling(array):
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    array.fill(1)
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before


def test_populate_takes_the_page_faults_and_changes_no_byte(arena):
    array = arena.zeros(8 << 20, "u1")
    array[0] = 7
    arena.populate(array)
    assert array[0] == 7
    assert page_faults_in_filling(array) < array.size // resource.getpagesize() // 4


def test_populate_takes_any_contiguous_buffer_of_the_arena(arena):
    block = arena.alloc(100)
    for buffer in (block, arena.empty(0), arena.empty((3, 4), "M8[s]").T):
        arena.populate(buffer)
    block.resize(200)  # it has left no view behind
    with pytest.raises(ValueError, match="contiguous"):
        arena.populate(arena.empty(10)[::2])
    with pytest.raises(OSError) as error:
        arena.populate(b"elsewhere")
    assert error.value.errno == errno.EINVAL


def test_block_of_another_attachment_is_refused(name, arena):
    with sbh.Arena(name) as other:
        block = other.copy(b"theirs")
        with pytest.raises(ValueError, match="another Arena"):
            arena.give(block)
        assert arena.copy(block)[:] == b"theirs"


VIEWS = {
    "memoryview": memoryview,
    "slice": lambda block: memoryview(block)[:4],
    "asarray": np.asarray,
    "frombuffer": lambda block: np.frombuffer(block, "u1")[:4],
    "ndarray over memoryview": lambda block: np.ndarray(4, "u1", memoryview(block)),
}


@pytest.mark.parametrize("kind", VIEWS)
def test_live_view_stops_the_block_from_going(arena, channel, kind):
    block = arena.copy(b"live view")
    view = VIEWS[kind](block)
    for action in (
        block.free,
        arena.close,
        lambda: block.resize(1),
        lambda: channel.send(block),
        lambda: arena.give(block),
        lambda: arena.disown(block),
    ):
        with pytest.raises(BufferError, match="live view"):
            action()
    assert bytes(view[:4]) == b"live"
    del view
    block.free()
    arena.close()


@pytest.mark.parametrize("kind", VIEWS)
def test_with_leaves_the_memory_to_a_live_view(name, kind):
    with sbh.Arena(name) as arena, arena.copy(b"kept alive") as block:
        view = VIEWS[kind](block)
    assert arena.closed and not block.held
    assert bytes(view[:4]) == b"kept" and usage(name)["live_blocks"] == 1
    del view
    eventually(lambda: usage(name)["clients"] == 0)


def test_view_keeps_forgotten_objects_alive(name):
    view = memoryview(sbh.Arena(name).copy(b"orphan"))
    assert view == b"orphan" and usage(name)["live_blocks"] == 1


@pytest.mark.parametrize("way", ["free", "send"])
def test_ndarray_that_keeps_no_buffer_is_safe_too(arena, channel, way):
    block = arena.copy(b"safe")
    view = np.ndarray(4, "u1", buffer=block)
    with pytest.raises(BufferError, match="frombuffer"):
        block.resize(9)
    if way == "send":
        channel.send(block)
        channel.receive().free()
    block.free()
    arena.close()
    del block
    assert bytes(view) == b"safe" and live_blocks(arena) == 1
    del view
    eventually(lambda: usage(arena.name)["clients"] == 0)


def test_storage_moves_as_one(arena, carry):
    storage = arena.storage(4096)
    table = storage.alloc(8 * 100).cast("Q")
    for i in range(100):
        part = storage.alloc(1000, align=64)
        part[:] = bytes([i]) * 1000
        table[i] = arena.offset(part)
    del table, part
    assert live_blocks(arena) == 1

    received = sbh.Storage(carry(storage))
    offsets = received.view(received.first(), 8 * 100).cast("Q")
    for i, offset in enumerate(offsets):
        assert offset % 64 == 0 and received.view(offset, 1000) == bytes([i]) * 1000


def test_storage_rewinds(arena):
    storage = arena.storage()
    storage.alloc(8)
    mark = storage.mark()
    view = storage.alloc(8)
    offset = arena.offset(view)
    for action in (storage.clear, storage.free, lambda: storage.rewind(mark)):
        with pytest.raises(BufferError):
            action()
    view.release()
    storage.rewind(mark)
    assert arena.offset(storage.alloc(8)) == offset
    storage.clear()
    with pytest.raises(FileNotFoundError):
        storage.first()
    with pytest.raises(TypeError, match="mark"):
        storage.rewind(b"short")
    with pytest.raises(ValueError, match="outside"):
        storage.view(offset, 2**62)


def test_plain_block_is_no_storage():
    with sbh.Arena("no-storage", create=True) as arena:
        block = arena.alloc(200, zero=True)
        with pytest.raises(OSError, match="storage"):
            sbh.Storage(block)
        assert block.held


def test_storage_of_a_destroyed_arena_raises():
    with sbh.Arena("doomed", create=True) as arena:
        storage = arena.storage()
        storage.alloc(8)
        sbhctl("destroy", "doomed", "--force")
        for action in (storage.mark, storage.first, storage.clear, lambda: storage.alloc(8)):
            with pytest.raises(OSError) as error:
                action()
            assert error.value.errno == errno.EIDRM
