import forked


def floorcast(*arguments):
    """Whatever happens, a user sees no traceback, and no banner of pm4py's."""
    run = forked.run([forked.FLOORCAST, *arguments])
    assert "Traceback" not in run.stderr and "PM4Py" not in run.stderr + run.stdout
    return run
