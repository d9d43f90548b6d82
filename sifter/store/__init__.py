"""A result folder: its SQLite store and the tables written from it."""
