"""A reconciler that dies after sending a template's step, before it can note the outcome."""

import os

from reconciler.cli.main import main
from reconciler.engine.steps.caller import Caller

send = Caller.send


async def send_and_die(self, step, relied_on):
    await send(self, step, relied_on)
    os._exit(9)


if __name__ == "__main__":
    Caller.send = send_and_die
    main()
