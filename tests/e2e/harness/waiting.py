import time

# Only a guard against hanging for ever: no test depends on how fast something is.
PATIENCE_SECONDS = 240


def wait_until(condition, what):
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)
    return value


def let_the_clock_advance():
    """doctor orders events by whole seconds, and allows for some slack between two clocks."""
    time.sleep(4)
