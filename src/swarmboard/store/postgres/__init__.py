"""A board in PostgreSQL, for many machines."""
