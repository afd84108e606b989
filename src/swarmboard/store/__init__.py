"""Databases. A store reads rows and applies batches whose guards hold; it knows no rules."""
