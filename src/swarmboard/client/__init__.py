"""Boards, transactions and steps. `aio` is written by hand, and `sync` is generated from it."""
