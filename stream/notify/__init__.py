"""Delivers what leaves floorcast: alerts to a webhook, and alerts and a digest to people."""
