"""Several requests at once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
_AT_ONCE = 16


async def for_each(items: Iterable[T], request: Callable[[T], Awaitable[R]]) -> list[R]:
    slots = asyncio.Semaphore(_AT_ONCE)

    async def limited(item: T) -> R:
        async with slots:
            return await request(item)

    return await together(*map(limited, items))


async def together(*reads: Awaitable[Any]) -> list[Any]:
    """Unlike a bare gather, it leaves nothing running, and the error raised does not depend on a race."""
    results = await asyncio.gather(*reads, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results
