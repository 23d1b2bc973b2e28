"""Collect garbage on a timer, since the service's high thresholds seldom start a collection."""

import asyncio
import ctypes
import gc
import time

_LEAST_REST_SECONDS = 30
#: A collection blocks the event loop, so the pause after one is this many times its length.
_REST_FACTOR = 300
# Only glibc has this, and without it keeps the pages that are freed in the middle of its heap.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda pad: 0)


def release_regularly(rest: float = _LEAST_REST_SECONDS) -> None:
    asyncio.get_running_loop().call_later(rest, _release)


def _release() -> None:
    began = time.thread_time()
    gc.collect()
    _malloc_trim(0)
    release_regularly(max(_LEAST_REST_SECONDS, (time.thread_time() - began) * _REST_FACTOR))
