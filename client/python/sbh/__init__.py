"""malloc and free across processes: bytes and numpy arrays in shared memory, with no copy."""

from ._core import VERSION, Arena, Block, Channel, Hold, Storage

__all__ = ["Arena", "Block", "Channel", "Hold", "Storage"]
__version__: str = VERSION
