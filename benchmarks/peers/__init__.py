"""The work of each row, done by another library at its best settings."""
