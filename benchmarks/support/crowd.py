"""Many agents in one process, with real API timers. The arguments are a kubeconfig and the Nodes' names.

It keeps printing how many are Ready and in sync, and how many are stale.
"""

import asyncio
import gc
import resource
import sys

from agent.daemon import host_answers, logs, loop
from agent.daemon.loop import Agent
from agent.inputs.settings import Settings

REPORT_SECONDS = 0.25


def spare_local_work():
    """It makes no request, but a thousand agents' worth of it stalls one process until reads time out."""
    host_answers.WATCHFUL_SECONDS = Settings().resync_seconds
    loop.release_free_memory = lambda: None
    gc.set_threshold(50_000, 20, 100)


async def main(kubeconfig, *names):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    logs.configure("json", "error")
    spare_local_work()
    agents = [Agent(name, Settings(kubeconfig=kubeconfig)) for name in names]
    async with asyncio.TaskGroup() as tasks:
        for agent in agents:
            tasks.create_task(agent.run())
            await asyncio.sleep(0.05)
        while True:
            statuses = [agent.board.status for agent in agents]
            well = sum(each.gate_is_open and not each.stale and not each.reasons for each in statuses)
            print(well, sum(each.stale for each in statuses), flush=True)
            await asyncio.sleep(REPORT_SECONDS)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
