"""A board in a SQLite file, for the processes of one machine."""
