"""Where a plugin's tensors lie. A test has one of these."""

import ctypes
import mmap

# == host_memory
DEVICE = (1, 0)  # DLPack's CPU
MAPPINGS = []


def allocate(size: int, guard_after: bool) -> tuple[int, int]:
    """The address and the size of whole pages, between pages that cannot be touched."""
    guard, room = 1 << 16, -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    no_reserve = 0x4000  # memory that a huge stride skips then costs nothing
    MAPPINGS.append(mmap.mmap(-1, room + 2 * guard, mmap.MAP_PRIVATE | no_reserve))
    start = ctypes.addressof(ctypes.c_char.from_buffer(MAPPINGS[-1])) + guard
    for page in (start - guard, start + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(page), ctypes.c_size_t(guard), 0) == 0
    return start, room


def read_memory(address: int, size: int) -> bytes:
    return ctypes.string_at(address, size)
