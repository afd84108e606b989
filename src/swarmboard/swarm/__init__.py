"""The runtime that claims tasks and runs agents' handlers."""
