"""Swarmboard measured beside its peers. Run `scripts/bench --help`.

rows/        what is measured, one module a topic, each with a list `ROWS`
peers/       the same work done by other libraries
interfaces/  the same calls through each way in to a board, and how they are timed
model.py     what a row is
workload.py  the payload and the load patterns that all sides share
server.py    a server for the sides that go over HTTP
harness.py   fresh databases and processes, in alternation
report.py    the table and the JSON
chart.py     the chart of the JSON
"""
