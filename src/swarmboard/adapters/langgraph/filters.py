"""What a store's filters and namespace patterns match."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from langgraph.store.base import MatchCondition

from swarmboard import Invalid

Test: TypeAlias = Callable[[Any], bool]

_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def fields_test(wanted: Mapping[str, Any]) -> Test:
    """A missing field counts as null."""
    tests = {name: _test(value) for name, value in wanted.items()}
    return lambda found: (
        isinstance(found, dict) and all(test(found.get(name)) for name, test in tests.items())
    )


def namespace_matches(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    if condition.match_type not in ("prefix", "suffix"):
        raise Invalid(f"A namespace matches by 'prefix' or 'suffix', not {condition.match_type!r}.")
    spare = len(namespace) - len(condition.path)
    labels = namespace if condition.match_type == "prefix" else namespace[spare:]
    return spare >= 0 and all(
        wanted in ("*", label) for wanted, label in zip(condition.path, labels, strict=False)
    )


def _test(wanted: Any) -> Test:
    if isinstance(wanted, list | tuple):
        tests = [_test(element) for element in wanted]
        return lambda found: (
            isinstance(found, list)
            and len(found) == len(tests)
            and all(map(operator.call, tests, found))
        )
    if not isinstance(wanted, Mapping):
        return _comparison("$eq", wanted)
    if not any(str(name).startswith("$") for name in wanted):
        return fields_test(wanted)
    tests = [_comparison(name, operand) for name, operand in wanted.items()]
    return lambda found: all(test(found) for test in tests)


def _comparison(name: str, operand: Any) -> Test:
    if name in _EQUALITIES:
        return lambda found: bool(_EQUALITIES[name](found, operand))
    if name in _ORDERINGS:
        return lambda found: _is_ordered(_ORDERINGS[name], found, operand)
    known = ", ".join([*_EQUALITIES, *_ORDERINGS])
    raise Invalid(f"A filter has the unknown operator {name!r}. Use one of {known}.")


def _is_ordered(compare: Callable[[Any, Any], Any], found: Any, operand: Any) -> bool:
    """Compare as numbers if both can be, else as text. Anything else has no order."""
    try:
        return bool(compare(_number(found), _number(operand)))
    except (TypeError, ValueError):
        return isinstance(found, str) and isinstance(operand, str) and compare(found, operand)


def _number(value: Any) -> float:
    return value if isinstance(value, int) else float(value)  # a big integer keeps its digits
