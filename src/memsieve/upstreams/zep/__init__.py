"""Zep: the Community Edition, and versions 3 and 4 of Zep Cloud."""
