"""dtypes as the JSON text of an array's header. The extension calls these functions."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any

import numpy as np

_TYPE_STRING = re.compile(r"[<>|][biufcmMSUV][0-9]+(\[[0-9]*[A-Za-z]+\])?")


def _to_json(dtype: np.dtype[Any]) -> Any:
    if dtype.subdtype:
        base, shape = dtype.subdtype
        return [_to_json(base), shape]
    if dtype.names is None or dtype.fields is None:
        return dtype.str
    fields = [dtype.fields[name] for name in dtype.names]
    record = {
        "names": dtype.names,
        "formats": [_to_json(field[0]) for field in fields],
        "offsets": [field[1] for field in fields],
        "itemsize": dtype.itemsize,
    }
    titles = [field[-1] if len(field) == 3 else None for field in fields]
    return {**record, "titles": titles} if any(titles) else record


def _from_json(value: Any) -> np.dtype[Any]:
    spec: Any
    if isinstance(value, list):
        base, shape = value
        spec = (_from_json(base), tuple(shape))
    elif isinstance(value, dict):
        spec = {**value, "formats": [_from_json(item) for item in value["formats"]]}
    elif _TYPE_STRING.fullmatch(value):
        spec = value
    else:
        raise ValueError(f"{value[:40]!r} is not a type of plain data")
    return np.dtype(spec)


def _check_shareable(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise TypeError(f"dtype {dtype} holds pointers, which mean nothing in another process")
    if dtype.subdtype:
        raise TypeError(f"dtype {dtype} has a shape of its own; add that to the array's shape")
    if dtype.itemsize == 0 and dtype.names is None:
        raise TypeError(f"dtype {dtype} needs a length, as in 'S10'")


@lru_cache(maxsize=256)
def describe(dtype: np.dtype[Any]) -> bytes:
    """Return the text that parse() turns back into this dtype."""
    _check_shareable(dtype)
    description = _to_json(dtype)
    if _from_json(description) != dtype:
        raise TypeError(f"dtype {dtype} is not one of numpy's own; share a view with one that is")
    return json.dumps(description, separators=(",", ":")).encode()


@lru_cache(maxsize=256)
def parse(text: bytes) -> np.dtype[Any]:
    """Return the dtype of a header, which any process may have written."""
    try:
        dtype = _from_json(json.loads(text))
        _check_shareable(dtype)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ValueError(f"the block's array header is not valid: bad dtype: {error}") from error
    return dtype


def plain_array(value: Any) -> np.ndarray[Any, Any]:
    """Return a scalar, or an instance of a subclass, as an ndarray."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; share its data and mask apart")
    return np.asarray(value)
