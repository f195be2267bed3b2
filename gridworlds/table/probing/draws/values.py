"""Lazy random numbers: a draw stays an interval, and each comparison splits that interval."""

import inspect
import math
import numbers
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from gridworlds.table.probing.draws.context import THREAD, Call, raise_draw_error

MIN_PROBABILITY = 1e-15
"""A narrower interval is rounding error, such as the gap between a cumulative sum and 1."""
MAX_INTEGER_VALUES = 100_000


@dataclass(slots=True, eq=False)
class Variable:
    """A draw that is known to lie in `[low, high)`.

    Attributes:
        call: The call that made the draw. No other call can narrow the interval.
        low: The lower bound.
        high: The upper bound.
        cdf: The distribution function of a continuous draw, or None for a uniform integer.
    """

    call: Call
    low: float
    high: float
    cdf: Callable[[float], float] | None

    def is_below(self, threshold: float, name: str) -> bool:
        """Branch on whether the draw is less than `threshold`, and narrow the interval."""
        if threshold <= self.low or threshold >= self.high:
            return threshold >= self.high
        if self.cdf is None:
            threshold = math.ceil(threshold)
            below, above = threshold - self.low, self.high - threshold
        else:
            middle = self.cdf(threshold)
            below, above = middle - self.cdf(self.low), self.cdf(self.high) - middle
        if min(below, above) < MIN_PROBABILITY:
            return below > above
        total = below + above
        if self.call.choose_branch(name, 2, (below / total, above / total)):
            self.low = threshold
            return False
        self.high = threshold
        return True


class RandomValue:
    """The number `scale * variable + shift`, or an untracked function of draws if it has none.

    It is not a subclass of `float`, because extension code would read a `float`'s value without
    calling a method. An operation that needs the exact value of a continuous draw raises
    `DrawError`, and so does any comparison of an untracked value.
    """

    __slots__ = ("_scale", "_shift", "_variable", "name")

    def __init__(
        self, name: str, variable: Variable | None = None, scale: float = 1, shift: float = 0
    ) -> None:
        self.name, self._variable, self._scale, self._shift = name, variable, scale, shift

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The type that `isinstance` reports, so that type checks in user code still pass."""
        return int if self._is_integer() and isinstance(self._scale + self._shift, int) else float

    def get_key(self) -> object:
        """Return the number if the draws determine it, and otherwise one constant."""
        variable = self._variable
        if variable and variable.cdf is None and variable.high - variable.low == 1:
            return self._scale * variable.low + self._shift
        return "<random>"

    def get_concrete(self) -> Any:
        """Branch on every remaining value of an integer draw. A continuous draw raises."""
        if not isinstance(key := self.get_key(), str):
            return key
        if not self._is_integer():
            self._raise_continuous()
        variable = self._get_variable()
        count = int(variable.high - variable.low)
        if count > MAX_INTEGER_VALUES:
            raise_draw_error(self.name, f"it has {count:,} possible values")
        variable.low += variable.call.choose_branch(self.name, count)
        variable.high = variable.low + 1
        return self.get_key()

    def _is_integer(self) -> bool:
        return self._variable is not None and self._variable.cdf is None

    def _raise_continuous(self) -> NoReturn:
        raise_draw_error(
            self.name,
            "its continuous value is used, other than by scaling it and then comparing it with "
            "a number or rounding it to an integer",
        )

    def _get_variable(self) -> Variable:
        if self._variable is None:
            self._raise_continuous()
        if self._variable.call is not THREAD.call:
            raise_draw_error(self.name, "its value is stored, and used after the call that drew it")
        return self._variable

    def _get_bounds(self) -> list[float]:
        variable = self._get_variable()
        return sorted(self._scale * end + self._shift for end in (variable.low, variable.high))

    def _compare(self, other: Any, compare: Callable[[Any, Any], bool]) -> Any:
        if type(other) is RandomValue:
            return self._compare_random(other, compare)
        if not isinstance(other, _NUMBER):
            return _broadcast(compare, self, other)
        other = _to_builtin(other)
        if self._is_integer():
            return self._compare_integer(other, compare)
        variable = self._get_variable()
        if compare in (operator.eq, operator.ne) or math.isnan(other):
            return compare is operator.ne
        is_below = variable.is_below((other - self._shift) / self._scale, self.name)
        return compare(0, 1) if is_below == (self._scale > 0) else compare(1, 0)

    def _compare_integer(self, other: float, compare: Callable[[Any, Any], bool]) -> bool:
        """Bisect for the boundary with the arithmetic of the caller, which may round."""
        if not isinstance(key := self.get_key(), str):
            return compare(key, other)
        if compare in (operator.eq, operator.ne):
            return (self <= other and self >= other) == (compare is operator.eq)
        variable = self._get_variable()
        low, high = int(variable.low), int(variable.high)
        first_result = compare(self._scale * low + self._shift, other)
        while high - low > 1:
            middle = (low + high) // 2
            if compare(self._scale * middle + self._shift, other) == first_result:
                low = middle
            else:
                high = middle
        return first_result == variable.is_below(high, self.name)

    def _compare_random(self, other: RandomValue, compare: Callable[[Any, Any], bool]) -> Any:
        if other._is_integer():
            return self._compare(other.get_concrete(), compare)
        if self._is_integer():
            return compare(self.get_concrete(), other)
        if self._get_variable() is other._get_variable():
            return compare(self - other, 0)
        (low, high), (other_low, other_high) = self._get_bounds(), other._get_bounds()
        if high > other_low and other_high > low:
            raise_draw_error(self.name, "it is compared with another continuous draw")
        return compare(low, other_low)

    def _transform(self, scale: float, shift: float) -> Any:
        if scale == 0:
            return scale + shift
        if not (math.isfinite(scale) and math.isfinite(shift)):
            return self._apply(lambda value: value * scale + shift)
        return RandomValue(
            self.name, self._variable, self._scale * scale, self._shift * scale + shift
        )

    def _apply(self, function: Callable[..., Any], *others: Any) -> Any:
        """Apply a non-affine function. The result is untracked unless the draw is an integer."""
        if self._is_integer():
            return function(self.get_concrete(), *others)
        if not all(isinstance(other, _NUMBER) for other in others):
            return _broadcast(function, self, *others)
        return RandomValue(self.name)

    def __add__(self, other: Any) -> Any:
        if type(other) is not RandomValue:
            if isinstance(other, _NUMBER):
                return self._transform(1, _to_builtin(other))
        elif other._variable is self._variable is not None:
            scale, shift = self._scale + other._scale, self._shift + other._shift
            return RandomValue(self.name, self._variable, scale, shift) if scale else shift
        return self._apply(operator.add, other)

    def __mul__(self, other: Any) -> Any:
        if type(other) is not RandomValue and isinstance(other, _NUMBER):
            return self._transform(_to_builtin(other), 0)
        return self._apply(operator.mul, other)

    def __truediv__(self, other: Any) -> Any:
        if type(other) is RandomValue or not isinstance(other, _NUMBER):
            return self._apply(operator.truediv, other)
        if self._is_integer():  # Multiplying by the reciprocal would round differently.
            return self.get_concrete() / other
        return self._transform(1 / _to_builtin(other), 0)

    def __floordiv__(self, other: Any) -> Any:
        if self._is_integer():
            return self.get_concrete() // other
        return np.floor(self / other) * 1.0

    def __floor__(self) -> int:
        if self._is_integer():
            return math.floor(self.get_concrete())
        low, high = self._get_bounds()
        if MAX_INTEGER_VALUES < high - low < math.inf:
            raise_draw_error(self.name, f"it is rounded to one of {high - low:,.0f} integers")
        # An unbounded interval is first narrowed by doubling the distance from the shift.
        center, distance = math.floor(self._shift), 1
        while math.isinf(high - low):
            if self >= center - distance and self < center + distance:
                low, high = center - distance, center + distance
            distance *= 2
        low, high = math.floor(low), math.ceil(high)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self < middle else (middle, high)
        return int(low)

    def __ceil__(self) -> int:
        return -math.floor(-self)

    def __int__(self) -> int:
        if self._is_integer():
            return int(self.get_concrete())
        return math.floor(self) if self >= 0 else math.ceil(self)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None and not self._is_integer():
            return math.floor(self + 0.5)
        return self._apply(lambda value: round(value, digits))

    def __abs__(self) -> Any:
        if self._variable is None or self._variable.call is not THREAD.call:
            return self._apply(abs)
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __float__(self) -> float:
        caller = inspect.currentframe().f_back  # type: ignore[union-attr]
        if THREAD.call and caller and not self._is_integer() and "float" in caller.f_code.co_names:
            package = str(caller.f_globals.get("__name__")).partition(".")[0]
            if package not in _LIBRARIES and package not in sys.stdlib_module_names:
                THREAD.call.float_namespace = caller.f_globals
        return float(self.get_concrete())

    def __index__(self) -> int:
        return operator.index(self.get_concrete())

    def __hash__(self) -> int:
        return hash(self.get_concrete())

    def __format__(self, specification: str) -> str:
        return format(self.get_concrete(), specification) if self._is_integer() else "<random>"

    def __repr__(self) -> str:
        return format(self)

    def __reduce__(self) -> tuple[Any, ...]:
        key = self.get_key()
        return (RandomValue, (self.name,)) if isinstance(key, str) else (type(key), (key,))

    def __deepcopy__(self, memo: object) -> Any:
        key = self.get_key()
        return self if isinstance(key, str) else key

    def __getattr__(self, name: str) -> Any:
        """Provide the methods that NumPy's ufuncs call on the elements of an object array."""
        if name == "rint":
            return lambda: float(round(self))
        if name == "item":
            return lambda: self
        if isinstance(ufunc := vars(np).get(name), np.ufunc):
            return lambda *others: self._apply(ufunc, *others)
        if not name.startswith("_") and hasattr(np.float64, name) and name not in _ARRAY_NAMES:
            if self._is_integer():
                return getattr(np.asarray(self.get_concrete())[()], name)
            return getattr(np.array(self, dtype=object), name)
        raise AttributeError(name)

    def __neg__(self) -> Any:
        return self._transform(-1, 0)

    def __pos__(self) -> Any:
        return self

    def __sub__(self, other: Any) -> Any:
        return self + -1 * _to_builtin(other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __lt__(self, other: Any) -> Any:
        return self._compare(other, operator.lt)

    def __le__(self, other: Any) -> Any:
        return self._compare(other, operator.le)

    def __gt__(self, other: Any) -> Any:
        return self._compare(other, operator.gt)

    def __ge__(self, other: Any) -> Any:
        return self._compare(other, operator.ge)

    def __eq__(self, other: Any) -> Any:
        return self._compare(other, operator.eq)

    def __ne__(self, other: Any) -> Any:
        return self._compare(other, operator.ne)

    __radd__, __rmul__, __trunc__ = __add__, __mul__, __int__


class _LazyFloatMeta(type):
    def __call__(cls, value: Any = 0.0, /) -> Any:
        return value * 1.0 if type(value) is RandomValue else float(value)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, float)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, float)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is float

    def __hash__(cls) -> int:
        return hash(float)


class LazyFloat(float, metaclass=_LazyFloatMeta):
    """Shadows `float` in a module that converts a draw, since `__float__` must return a number."""

    dtype = np.dtype(float)  # NumPy reads this from the argument of `dtype=float`.


_LIBRARIES = ("gridworlds", "agents", "gymnasium", "numpy", "scipy")
_NUMBER = (numbers.Real, np.bool_)
_ARRAY_NAMES = ("dtype", "shape", "ndim", "size")


def _define_operators() -> None:
    """Add the remaining binary operators to `RandomValue`."""

    def define(name: str, method: Callable[..., Any], function: Callable[..., Any]) -> None:
        setattr(RandomValue, f"__{name}__", lambda self, other: method(self, other, function))

    def apply(value: RandomValue, other: Any, function: Callable[..., Any]) -> Any:
        return value._apply(function, other)

    def apply_reflected(value: RandomValue, other: Any, function: Callable[..., Any]) -> Any:
        return value._apply(lambda right, left: function(left, right), other)

    for name in ("truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
        function = getattr(operator, f"__{name}__")
        define(f"r{name}", apply_reflected, function)
        if f"__{name}__" not in vars(RandomValue):
            define(name, apply, function)
    define("divmod", apply, divmod)


_define_operators()


def _to_builtin(number: Any) -> Any:
    return number.item() if isinstance(number, np.generic) else number


def _broadcast(function: Callable[..., Any], value: RandomValue, other: Any) -> Any:
    """Apply `function` to `value` and each element of the array `other`."""
    if not isinstance(other, np.ndarray):
        return NotImplemented
    return function(np.array(value, dtype=object), other)


def require_concrete(value: Any) -> Any:
    """Replace each `RandomValue` in a nested value by its number.

    Args:
        value: A number, or nested tuples, lists, dicts and object arrays.

    Returns:
        An equal value without `RandomValue` objects. Other types are returned unchanged.

    Raises:
        DrawError: If `value` contains a continuous draw.

    Example:
        >>> from gridworlds.table.probing.draws import require_concrete
        >>> require_concrete({"position": (1, 2)})
        {'position': (1, 2)}
    """
    if type(value) is RandomValue:
        return value.get_concrete()
    if isinstance(value, dict):
        items = [require_concrete(item) for item in value.values()]
        is_unchanged = all(map(operator.is_, items, value.values(), strict=True))
        return value if is_unchanged else dict(zip(value, items, strict=True))
    is_object_array = isinstance(value, np.ndarray) and value.dtype == object
    if not (is_object_array or isinstance(value, tuple | list)):
        return value
    originals = list(value.flat if is_object_array else value)
    items = [require_concrete(item) for item in originals]
    if all(map(operator.is_, items, originals, strict=True)):
        return value
    if is_object_array:
        return np.array(items).reshape(value.shape)
    return getattr(value, "_make", type(value))(items)
