"""What a planner does on the Capacity and Planning pages, for the tests of every runner."""

from plants import day

NOW = day(177.4)  # A Wednesday morning, on which `floor_model` has seen none of the open orders.


def running_orders(gearworks):
    """The whole history of each order that has moved in the last week."""
    messages = list(gearworks.messages(until=NOW))
    running = {each.case_id for each in messages if each.timestamp > day(170)}
    return [each for each in messages if each.case_id in running]
