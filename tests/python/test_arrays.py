import errno
import random
import struct

import numpy as np
import pytest
import sbh
from support import live_blocks, run_python

MAGIC = b"\x93SBHARR\n"
DTYPES = [
    *["?", "i1", ">i4", "<u8", "f2", ">c16", "g", "S5", ">U3", "V7", "M8[ns]", ">m8[25us]", "M8"],
    [("x", "<f4"), ('\u00e9 "', ">i2", (2, 3)), ("inner", [("when", "M8[D]"), ("tag", "S2")])],
    np.dtype([("a", "u1"), ("b", "f8")], align=True),
    {"names": ["late", "early"], "formats": ["i2", "i4"], "offsets": [8, 0], "itemsize": 24},
    [(("A title", "a"), "i4"), ("b", "i4")],
    [(f"column{i}", "f4") for i in range(300)],
    [],
]


def test_dtypes_cross(carry):
    for dtype in map(np.dtype, DTYPES):
        sent = np.ndarray((2, 3), dtype, random.Random(1).randbytes(6 * dtype.itemsize))
        received = carry(sent)
        assert type(received) is np.ndarray and received.flags.writeable
        assert (received.dtype, received.shape) == (dtype, (2, 3))
        assert received.tobytes() == sent.tobytes()
        assert received.ctypes.data % 64 == 0


def test_layouts_cross(carry):
    cube = np.arange(24.0).reshape(2, 3, 4)
    for sent in (
        cube.T,
        cube[::-1, 1:, ::2],
        np.broadcast_to(cube, (5, 2, 3, 4)),
        np.array(7),
        np.float32(2.5),
        np.empty((3, 0)),
        np.ones((1,) * 32),
        np.arange(1 << 19),
        np.rec.array([(1, 2.0)]),
    ):
        received = carry(sent)
        assert (received.dtype, received.shape) == (sent.dtype, sent.shape)
        assert received.tobytes() == sent.tobytes()
    assert carry(cube.T).flags.f_contiguous


def test_array_in_the_arena_is_shared_not_copied(arena, carry):
    for sent in (arena.empty((4, 5), "i4"), arena.copy(np.ones((2, 3)).T), arena.zeros(9)[:]):
        received = carry(sent)
        sent[...] = 42
        assert (received == 42).all()


def test_anything_but_the_whole_array_is_copied(arena, carry):
    whole = arena.zeros((4, 4), "i4")
    for part in (whole[1:], whole[:2], whole.T, whole[::-1], whole.ravel(), whole.view("f4")):
        whole[...] = np.arange(16).reshape(4, 4)
        expected = part.copy()
        received = carry(part)
        whole[...] = 0
        np.testing.assert_array_equal(received, expected)
        assert received.dtype == expected.dtype


def test_forwarding_keeps_one_block(arena, channel):
    channel.send(np.arange(100))
    array = channel.receive()
    channel.send(array)
    assert arena.offset(channel.receive()) == arena.offset(array)
    with pytest.raises(BufferError):
        arena.close()
    del array
    assert live_blocks(arena) == 0


@pytest.mark.parametrize("length", [5, 1 << 18])
def test_zeros(arena, length):
    arena.empty(length).fill(1)
    array = arena.zeros(shape=[length], dtype=None)
    assert array.dtype == np.float64 and array.shape == (length,) and not array.any()


def test_renaming_fields_affects_one_array(carry):
    sent = np.zeros(1, "i4,i4")
    carry(sent).dtype.names = ("a", "b")
    assert carry(sent).dtype.names == ("f0", "f1")
    sent.dtype.names = ("c", "d")
    assert carry(sent).dtype.names == ("c", "d")


def test_what_cannot_be_shared_is_refused(arena, channel):
    for dtype in (object, [("a", "i4"), ("b", object)]):
        with pytest.raises(TypeError, match="pointers"):
            channel.send(np.zeros(2, dtype))
        with pytest.raises(TypeError, match="pointers"):
            arena.empty(2, dtype)
    with pytest.raises(TypeError, match="mask"):
        channel.send(np.ma.array([1, 2], mask=[0, 1]))
    with pytest.raises(TypeError, match="length"):
        arena.empty(2, str)
    with pytest.raises(TypeError, match="shape"):
        arena.empty(2, "(3,)f4")
    with pytest.raises(ValueError, match="negative"):
        arena.empty((2, -1))
    with pytest.raises(ValueError, match="32"):
        arena.empty((1,) * 33)
    with pytest.raises(OSError) as error:
        arena.empty((2**40, 2**40))
    assert error.value.errno == errno.ENOMEM


def encode(shape=(2,), dtype=b'"<u2"', data=b"\1\0\2\0", version=1, order=b"C", length=None):
    """The format as the manual gives it."""
    length = len(dtype) if length is None else length
    header = MAGIC + struct.pack(f"<HBcI{len(shape)}Q", version, len(shape), order, length, *shape)
    header += dtype
    return header + bytes(-len(header) % 64) + data


def test_header_is_as_documented(carry):
    assert carry(np.array([1, 2], "<u2"), raw=True)[:] == encode()
    assert carry(encode()).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ({"version": 2}, "version"),
        ({"order": b"Z"}, "order"),
        ({"shape": (1,) * 33}, "dimensions"),
        ({"length": 1000}, "too long"),
        ({"shape": (3,)}, "size"),
        ({"shape": (2**63 + 2,)}, "size"),
        ({"shape": (2**62 + 1, 2, 1), "dtype": b'"<u8"'}, "size"),
        ({"dtype": b'"|O8"'}, "dtype"),
        ({"dtype": b'"|S0"', "data": b""}, "dtype"),
        ({"dtype": b'["<u2",[1]]'}, "dtype"),
        ({"dtype": b'{"names":["a"],"formats":["O"]}'}, "dtype"),
        ({"dtype": b'{"names":["a"],"formats":["<u8"],"offsets":[0],"itemsize":2}'}, "dtype"),
        ({"dtype": b"\xff"}, "dtype"),
        ({"dtype": b"[" * 5000}, "dtype"),
    ],
)
def test_bad_header_is_an_error_that_keeps_the_block(channel, damage, words):
    channel.send(encode(**damage))
    with pytest.raises(ValueError, match=f"header is not valid.*{words}") as error:
        channel.receive()
    assert error.value.block[:] == encode(**damage)


def test_damaged_headers_never_reach_past_the_block(arena, channel):
    generator = random.Random(2)
    good = arena.take(arena.give(np.zeros((3, 2), "i2,(2,)f4")), raw=True)[:]
    outcomes = set()
    for _ in range(3000):
        damaged = bytearray(good)
        damaged[generator.randrange(128)] = generator.choice(b"\0\1\2\xff0189OV[]")
        channel.send(damaged)
        try:
            item = channel.receive()
        except ValueError as error:
            outcomes.add(type(error))
        else:
            outcomes.add(type(item))
            assert (len(item) if type(item) is sbh.Block else item.nbytes) <= len(good)
    assert outcomes == {ValueError, sbh.Block, np.ndarray}


def test_numpy_is_optional(arena):
    arena.publish("array", np.array([1, 2], "<u2"))
    code = """if True:
        import sys, sbh
        arena = sbh.Arena(sys.argv[1])
        arena.publish("bytes", bytearray(b"plain"))
        assert arena.lookup("bytes")[:] == b"plain"
        assert "numpy" not in sys.modules and "asyncio" not in sys.modules
        sys.modules["numpy"] = None
        arena.publish("forwarded", arena.lookup("array", raw=True))
        try:
            arena.lookup("array")
        except ImportError as error:
            print(len(error.block))
    """
    assert run_python(code, arena.name) == "68\n"
    assert arena.lookup("forwarded").tolist() == [1, 2]
