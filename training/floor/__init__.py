"""Learns the floor from a log, and how far its simulation deserves to count."""
