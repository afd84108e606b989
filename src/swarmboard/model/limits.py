"""How much a board accepts."""

NAME_BYTES = 1024
REASON_BYTES = 4096
VALUE_BYTES = 16 * 2**20
VALUE_DEPTH = 200
COMMIT_CHANGES = 100_000
COMMIT_BYTES = 64 * 2**20
LOCK_PATHS = 1000
#: The default for callers that send no heartbeats: the command line and MCP.
LONG_LEASE = 30 * 60
SECONDS = 100 * 365 * 86_400
# Revisions and counts stay exact in a JavaScript number.
INTEGER = 2**53 - 1
