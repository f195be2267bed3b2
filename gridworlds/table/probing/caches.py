"""A private copy of a function that `functools.cache` or `functools.lru_cache` wraps."""

import functools
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType, FunctionType
from typing import Any, cast

from gridworlds.table.wrappers.layers import get_package_name, is_user_module

_CACHED_FUNCTION = type(functools.cache(abs))


class _CacheMiss(BaseException):
    """Aborts a cached function at its first instruction, so that the cache stores nothing."""


def is_user_cache(value: Any) -> bool:
    """Return whether `value` is a cached Python function that user code defines."""
    return (
        type(value) is _CACHED_FUNCTION
        and isinstance(value.__wrapped__, FunctionType)
        and is_user_module(value.__module__)
        and get_package_name(value.__module__) != "agents"
    )


def copy_cache(cached: Any, copy_value: Callable[[Any], Any]) -> Any:
    """Return a function that behaves like `cached`, and stores its results in a cache of its own.

    Args:
        cached: A value for which `is_user_cache` is True.
        copy_value: Copies a result that `cached` already holds. The user may have modified it.
    """
    function, sources = cached.__wrapped__, (cached, *getattr(cached, "_sources", ()))

    def abort_on_entry(frame: FrameType, event: str, argument: object) -> None:
        # A miss in an earlier copy enters its `compute_result`.
        if event == "call" and frame.f_code in (
            function.__code__,
            cast(Any, compute_result).__code__,
        ):
            raise _CacheMiss

    def look_up(source: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        previous = sys.getprofile()
        sys.setprofile(abort_on_entry)
        try:
            return source(*arguments, **options)
        finally:
            sys.setprofile(previous)

    @functools.wraps(function)
    def compute_result(*arguments: Any, **options: Any) -> Any:
        for source in sources:
            if source.cache_info().currsize:
                with suppress(_CacheMiss):
                    return copy_value(look_up(source, arguments, options))
        return function(*arguments, **options)

    duplicate: Any = functools.lru_cache(**cached.cache_parameters())(compute_result)
    duplicate.__wrapped__, duplicate._sources = function, sources
    return duplicate
