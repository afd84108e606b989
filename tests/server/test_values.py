"""A small body skips the checks of a value that it cannot fail, and no others."""

from swarmboard.model.limits import VALUE_DEPTH

NEW = {"If-None-Match": "*"}


def nested(levels):
    return b"[" * levels + b"]" * levels


def test_a_small_body_is_stored_as_compact_json_or_refused(served):
    def put(key, body):
        return served.http.put(f"/v1/entries/{key}", content=body, headers=NEW).status_code

    refused = [nested(VALUE_DEPTH + 1), b"1e999", b"NaN", b'"\\ud800"', b'"\xff"', b""]
    assert [put("bad", body) for body in refused] == [400] * len(refused)
    assert put("deep", nested(VALUE_DEPTH)) == 201
    assert put("loose", b'\xef\xbb\xbf { "a" : 0,\n "a": [ 1.50, "\\u00e9" ] }') == 201
    stored = "SELECT value FROM swarmboard.records WHERE board = $1 AND key = 'loose'"
    assert served.board._backend.reader().rows(stored) == [('{"a":[1.5,"é"]}',)]
