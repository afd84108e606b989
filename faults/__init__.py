"""Breaks things under a running board, and checks that its guarantees held.

`workload` and `client` drive the public API from many processes, and record it as a `history`.
`rounds` injects faults into those clients and into the `targets`. `checker` then compares the
history with the log, through a `model` that shares no code with Swarmboard.
"""
