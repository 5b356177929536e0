"""The reconciler that the stepper runs. It is apart, so that each start imports no test's code."""

import os

from reconciler.cli.main import main
from reconciler.etcd.driver import EtcdDriver

act = EtcdDriver.act


async def act_and_die(self, action, cluster):
    await act(self, action, cluster)
    print(f"dying after {action.reason}: {action.message}", flush=True)
    os._exit(9)


if __name__ == "__main__":
    EtcdDriver.act = act_and_die
    main()
