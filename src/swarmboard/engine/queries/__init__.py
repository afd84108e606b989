"""Every read, with its SQL."""
