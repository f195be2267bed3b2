"""Decide from its bytecode which global and closure variables an env only reads.

Those need no copy, so other threads can use them while a copy of the env runs.
"""

import dis
from collections.abc import Iterable, Sequence
from functools import lru_cache
from types import CellType, CodeType

from gridworlds.table.probing.copier import is_immutable
from gridworlds.table.probing.references import Reference

_DYNAMIC_ACCESS_NAMES = frozenset({"globals", "eval", "exec", "__globals__", "modules"})
_READING_METHODS = frozenset({"get", "keys", "values", "items", "index", "count", "copy"})
_READING_OPERATIONS = frozenset({"CONTAINS_OP", "GET_ITER", "UNPACK_SEQUENCE"})
_LOAD_OPERATIONS = frozenset({"LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR"})


def is_read_only(reference: Reference, codes: Iterable[CodeType]) -> bool:
    """Return whether no code in `codes` can assign the variable or modify its value.

    The analysis is conservative: a nested list or a list passed to a function gives False.
    """
    if not isinstance(reference.holder, dict | CellType):
        return False
    value = reference.get_value()
    is_constant = is_immutable(value)
    if not is_constant:
        if type(value) not in (list, tuple, set, frozenset, dict):
            return False
        members = [*value, *value.values()] if type(value) is dict else value
        if not all(map(is_immutable, members)):
            return False
    for code in codes:
        assigned, escaping = _analyze_code(code)
        if assigned is None or reference.label in assigned:
            return False
        if not is_constant and reference.label in escaping:
            return False
    return True


@lru_cache(maxsize=4096)
def _analyze_code(code: CodeType) -> tuple[frozenset[str] | None, frozenset[str]]:
    """Return the names that may be assigned (None for any), and those whose value may change."""
    instructions = list(dis.get_instructions(code))
    if not _DYNAMIC_ACCESS_NAMES.isdisjoint(code.co_names):
        return None, frozenset()
    assigned = {constant for constant in code.co_consts if isinstance(constant, str)}  # `setattr`
    escaping = set()
    for index, instruction in enumerate(instructions):
        if instruction.opname.startswith(("STORE_", "DELETE_")):
            assigned.add(instruction.argval)
        elif instruction.opname == "IMPORT_FROM" or (
            instruction.opname in _LOAD_OPERATIONS and not _is_read(instructions, index)
        ):
            escaping.add(instruction.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            nested_assigned, nested_escaping = _analyze_code(constant)
            if nested_assigned is None:
                return None, frozenset()
            assigned |= nested_assigned
            escaping |= nested_escaping
    return frozenset(assigned), frozenset(escaping)


def _is_read(instructions: Sequence[dis.Instruction], index: int) -> bool:
    """Return whether the value that is loaded at `index` is only indexed, searched or iterated."""
    depth = 0  # The number of stack entries above the value.
    for position in range(index + 1, len(instructions)):
        instruction = instructions[position]
        name = instruction.opname
        is_subscript = name == "BINARY_OP" and instruction.argrepr == "[]"
        if depth == 0 and name == "LOAD_ATTR":
            return instruction.argval in _READING_METHODS
        if (depth == 0 and name in _READING_OPERATIONS) or (depth == 1 and is_subscript):
            return True
        is_push = name.startswith(("LOAD_FAST", "LOAD_CONST", "LOAD_SMALL", "LOAD_GLOBAL"))
        is_push = is_push or name in ("LOAD_DEREF", "PUSH_NULL", "EXTENDED_ARG")
        if not (is_push or name in ("LOAD_ATTR", "BINARY_OP", "BUILD_TUPLE", "CALL")):
            return False
        depth += dis.stack_effect(instruction.opcode, instruction.arg)
        if depth < 1 and not is_push:  # The instruction has consumed the value.
            return False
    return False
