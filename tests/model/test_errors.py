import pytest

import swarmboard

EXPORTED = [getattr(swarmboard, name) for name in swarmboard.__all__]
ERRORS = [
    each for each in EXPORTED if isinstance(each, type) and issubclass(each, swarmboard.Error)
]


@pytest.mark.parametrize("kind", ERRORS)
def test_every_error_comes_back_from_json_as_its_own_class(kind):
    error = swarmboard.Error.from_dict(kind("message", key="key").to_dict())
    assert (type(error), str(error), error.key) == (kind, "message", "key")
