"""A board behind a server: the declared operations, and the backend that sends them."""
