from devtools.generate_sync import CLIENT, generate


def test_the_sync_client_is_what_the_async_one_generates():
    expected = {source.name: generate(source) for source in (CLIENT / "aio").glob("*.py")}
    found = {module.name: module.read_text() for module in (CLIENT / "sync").glob("*.py")}
    assert found == expected, "Run: python -m devtools.generate_sync"
