import asyncio
import os
import time

DEADLINE = float(os.environ.get("TEST_DEADLINE", "300"))


def eventually(check, seconds=DEADLINE):
    """Returns the first true result of `check`. It asks less often as the wait grows, to spare the cores."""
    start = time.monotonic()
    while True:
        try:
            if result := check():
                return result
            failure = AssertionError(f"still {result!r} after {seconds} s")
        except (AssertionError, LookupError, TypeError) as error:
            failure = error
        waited = time.monotonic() - start
        if waited > seconds:
            raise failure
        time.sleep(min(0.05 + waited / 8, 0.4))


def steadily(check, seconds=1.5):
    """For what must not happen, where no later event shows that its chance has passed."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check()
        time.sleep(0.1)


async def until(check):
    return await asyncio.to_thread(eventually, check)
