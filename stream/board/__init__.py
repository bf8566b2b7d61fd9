"""The planner's board: open orders by risk, read from case records wherever they are kept."""
