"""Runs operations on a store: group commit, retries, reads, wake-ups and lease renewal."""
