"""Keep an agent framework's conversations and memory on a board.

Each adapter is a module of its own, and needs the extra of the same name.
"""
