"""Explaining, copying and forgetting what a board has logged."""
