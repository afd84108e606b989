# Generated from ../aio/__init__.py by `python -m devtools.generate_sync`. Do not edit.
"""The sync client."""
