"""The translation between a user's table and one byte a cell."""
