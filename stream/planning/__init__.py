"""Capacity, quotes, scenarios and suggestions. `Planner` answers them all, and changes nothing."""
