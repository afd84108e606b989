"""The async client. After a change here, run `python -m devtools.generate_sync`."""
