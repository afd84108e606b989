"""Swarmboard measured beside its peers. Run `scripts/bench --help`.

rows/        what is measured, one module a topic, each with a list `ROWS`
peers/       the same work done by other libraries
model.py     what a row is
workload.py  the payload and the load patterns that all sides share
harness.py   fresh databases and processes, in alternation
report.py    the table and the JSON
"""
