import copy
import pickle

import pytest

import swarmboard
from swarmboard.store import base

EXPORTED = [getattr(swarmboard, name) for name in swarmboard.__all__]
ERRORS = [
    each for each in EXPORTED if isinstance(each, type) and issubclass(each, swarmboard.Error)
]


@pytest.mark.parametrize("kind", ERRORS)
def test_every_error_comes_back_from_json_as_its_own_class(kind):
    error = swarmboard.Error.from_dict(kind("message", key="key").to_dict())
    assert (type(error), str(error), error.key) == (kind, "message", "key")


@pytest.mark.parametrize(
    ("make", "recognises", "kind"),
    [
        (base.board_dropped, base.is_dropped, swarmboard.NotFound),
        (base.closed, base.is_closed, swarmboard.Invalid),
    ],
)
def test_a_dropped_or_closed_board_is_known_by_a_mark_that_users_do_not_see(make, recognises, kind):
    message = str(make())
    assert not recognises(kind(message))
    for error in (make(), copy.copy(make()), pickle.loads(pickle.dumps(make()))):
        assert recognises(error)
        assert type(error) is kind
        assert error.to_dict() == {"code": kind.code, "message": message}
