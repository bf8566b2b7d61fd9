"""Follows a folder of exports or a database, and sends what has changed there as messages."""
