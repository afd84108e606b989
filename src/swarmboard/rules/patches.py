"""JSON Merge Patch (RFC 7396) and JSON Patch (RFC 6902), from JSON text to JSON text."""

from functools import reduce
from itertools import chain
from typing import Any

from msgspec import Raw

from swarmboard.model import limits
from swarmboard.model.checks import shown
from swarmboard.model.errors import Invalid, NotFound
from swarmboard.model.values import decode, dumps, encode, text_of


def merged(key: str, value: str | None, *merge_patches: Raw) -> str:
    result = reduce(_merge, map(decode, merge_patches), None if value is None else decode(value))
    return text_of(encode(result, f"merged value of {key!r}"))


def _merge(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    result = target if isinstance(target, dict) else {}
    for name, member in patch.items():
        if member is None:
            result.pop(name, None)
        else:
            result[name] = _merge(result.get(name), member)
    return result


def patched(key: str, value: str | None, *patches: Raw) -> str:
    import jsonpatch  # slow to import

    if value is None:
        raise NotFound(f"There is no entry {key!r} to patch.")
    document, lists = decode(value), [decode(patch) for patch in patches]
    if not all(isinstance(steps, list) for steps in lists):
        raise Invalid(f"A patch for {key!r} must be a list of operations.", key=key)
    copied = 0
    for number, step in chain.from_iterable(map(enumerate, lists)):
        try:
            patch = jsonpatch.JsonPatch([step])
            if step["op"] == "copy":
                # Copies can double the value at each step, so they stop at the limit.
                copied += len(dumps(jsonpatch.JsonPointer(step["from"]).resolve(document)))
                if copied > limits.VALUE_BYTES:
                    raise ValueError(f"it copies more than {limits.VALUE_BYTES >> 20} MiB")
            document = patch.apply(document, in_place=True)
        except (
            *(jsonpatch.JsonPatchException, jsonpatch.JsonPointerException),
            *(AttributeError, LookupError, RecursionError, TypeError, ValueError),
        ) as error:
            raise Invalid(
                f"Operation {number} of the patch for {key!r}, {shown(step, 200)}, failed: "
                f"{str(error)[:200]}. Nothing was changed.",
                key=key,
            ) from None
    return text_of(encode(document, f"patched value of {key!r}"))
