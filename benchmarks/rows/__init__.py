"""One module a topic. Every module here is found by itself and has a list `ROWS`."""
