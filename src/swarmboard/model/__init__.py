"""What every layer speaks: results, rows, errors, names, limits and the JSON codec."""
