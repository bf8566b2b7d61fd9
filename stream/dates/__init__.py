"""The open orders' dates for other programs: in a table, a file or a data frame."""
