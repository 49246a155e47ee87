"""Writes a call of a target as code that needs no kernfuzz, for `kernfuzz export`."""
