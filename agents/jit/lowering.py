"""Extend numba with a type for each `Compilable` class.

Compiled code holds a pointer to a copy of the object's attributes. The caller's object keeps the
arrays alive, so compiled code borrows them without reference counting. numba's `jitclass` counts
references, and cannot be cached.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import TYPE_CHECKING, Any

import numba
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate

from agents.jit.fingerprint import compute_digest, get_compiled_methods
from agents.jit.objects import Compilable, copy_into, fill

if TYPE_CHECKING:
    from llvmlite.ir import IRBuilder, Value  # type: ignore[import-untyped, unused-ignore]
    from numba.core.base import BaseContext
    from numba.core.typing import Signature

INLINE_OPTIONS: Any = {"forceinline": True, "error_model": "numpy"}
"""Typed as `Any` because numba's annotations omit some valid options."""

type Fields = tuple[tuple[str, types.Type], ...]


class Instance(types.Type):
    """The type of a `Compilable` of one class, with the attribute names and types in `fields`."""

    def __init__(self, cls: type, name: str, fields: Fields) -> None:
        self.cls, self.fields = cls, fields
        super().__init__(name)

    def __reduce__(self) -> tuple[Callable[..., Instance], tuple[type, str, Fields]]:
        return _create_type, (self.cls, self.name, self.fields)

    @property
    def key(self) -> tuple[str, Fields]:
        return self.name, self.fields

    @property
    def layout(self) -> types.BaseTuple:
        return types.Tuple([field_type for _, field_type in self.fields])

    def get_field_pointer(
        self, context: BaseContext, builder: IRBuilder, pointer: Value, name: str
    ) -> Value:
        record = builder.bitcast(pointer, context.get_value_type(self.layout).as_pointer())
        return cgutils.gep_inbounds(builder, record, 0, list(dict(self.fields)).index(name))


@extending.typeof_impl.register(Compilable)
def _get_numba_type(value: Compilable, _: object) -> Instance:
    fields = tuple((name, numba.typeof(field)) for name, field in sorted(vars(value).items()))
    cls: type = type(value)
    # The cache identifies a type by its name, so the name must determine the memory layout.
    layout = [cls.__module__, *(f"{name}: {field_type}" for name, field_type in fields)]
    return _create_type(cls, f"{cls.__name__}_{compute_digest(repr(layout))}", fields)


def _create_type(cls: type, name: str, fields: Fields) -> Instance:
    return _register_type_class(cls)(cls, name, fields)


@cache
def _register_type_class(cls: type) -> type[Instance]:
    """Create a subclass of `Instance` for `cls`, because numba looks up methods by type class."""
    type_class = type(f"{cls.__name__}Instance", (Instance,), {})
    extending.register_model(type_class)(extending.models.OpaqueModel)
    extending.unbox(type_class)(_unbox)
    options: dict[str, Any] = {"strict": False, "jit_options": INLINE_OPTIONS}
    for name, method in get_compiled_methods(cls).items():
        overload = wraps(method)(lambda *_, method=method: method)
        extending.overload_method(type_class, name, **options)(overload)
    return type_class


def _unbox(instance: Instance, value: Value, c: Any) -> extending.NativeValue:
    """Copy the attributes into a stack record. `c` is numba's private unboxing context."""
    record = cgutils.alloca_once(c.builder, c.context.get_value_type(instance.layout))
    pointer, failed = c.builder.bitcast(record, cgutils.voidptr_t), cgutils.false_bit
    for name, field_type in instance.fields:
        attribute = c.pyapi.object_getattr_string(value, name)
        native = c.unbox(field_type, attribute)
        c.builder.store(
            native.value, instance.get_field_pointer(c.context, c.builder, pointer, name)
        )
        c.context.nrt.decref(c.builder, field_type, native.value)
        c.pyapi.decref(attribute)
        failed = c.builder.or_(failed, native.is_error)
    return extending.NativeValue(pointer, is_error=failed)


@extending.infer_getattr
class _AttributeResolver(AttributeTemplate):
    key = Instance

    def generic_resolve(self, instance: Instance, name: str) -> types.Type | None:  # type: ignore[override]
        return dict(instance.fields).get(name)


@extending.lower_getattr_generic(Instance)
def _lower_getattr(
    context: BaseContext, builder: IRBuilder, instance: Instance, pointer: Value, name: str
) -> Value:
    field_type = dict(instance.fields)[name]
    value = builder.load(instance.get_field_pointer(context, builder, pointer, name))
    if not isinstance(field_type, types.Array | types.NumPyRandomGeneratorType):
        return value
    # With a null `meminfo`, LLVM removes the reference count updates.
    slot = cgutils.alloca_once_value(builder, value)
    borrowed = cgutils.create_struct_proxy(field_type)(context, builder, ref=slot)
    borrowed.meminfo = cgutils.get_null_value(borrowed.meminfo.type)
    return builder.load(slot)


@extending.lower_setattr_generic(Instance)
def _lower_setattr(
    context: BaseContext,
    builder: IRBuilder,
    signature: Signature,
    arguments: Sequence[Value],
    name: str,
) -> None:
    (instance, value_type), (pointer, value) = signature.args, arguments
    value = context.cast(builder, value, value_type, dict(instance.fields)[name])
    builder.store(value, instance.get_field_pointer(context, builder, pointer, name))


@extending.overload(fill, jit_options=INLINE_OPTIONS)
def _overload_fill(array, value):  # type: ignore[no-untyped-def]
    return lambda array, value: array.fill(value)


@extending.overload(copy_into, jit_options=INLINE_OPTIONS)
def _overload_copy_into(target, source, block=0):  # type: ignore[no-untyped-def]
    def copy_items(target, source, block=0):  # type: ignore[no-untyped-def]
        target_items, source_items = target.flat, source.flat
        for index in range(source.size):
            target_items[block * source.size + index] = source_items[index]

    return copy_items
