from floorcast.stream.board.demo import Shop


def test_the_demo_opens_on_a_floor_where_some_orders_will_be_late_and_most_will_not():
    shop = Shop.simulated(1500)
    begun = {event.case_id for event in shop.recent}
    late = [e.timestamp > e.due for e in shop.coming if e.final and e.case_id in begun]
    assert len(late) > 30 and 0.1 < sum(late) / len(late) < 0.5
