"""Finds the attributes of an export that were filled in afterwards."""
