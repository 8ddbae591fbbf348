"""Real agents in a thread of the test's process, for tests that restart them too often to spawn each."""

import asyncio
import threading

from agent.daemon.loop import Agent
from agent.inputs.settings import Settings


class ThreadedAgents:
    def __init__(self, kubeconfig):
        self._settings, self._running = Settings(kubeconfig=str(kubeconfig)), {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        for name in list(self._running):
            self.stop(name)
        self._call(self._loop.shutdown_asyncgens())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def restart(self, name):
        async def start():
            agent = Agent(name, self._settings)
            return agent, asyncio.create_task(agent.run())

        self.stop(name)
        self._running[name] = self._call(start())

    def stop(self, name):
        async def cancel(task):
            task.cancel()
            await asyncio.wait([task])

        if name in self._running:
            self._call(cancel(self._running.pop(name)[1]))

    def has_settled(self, name):
        status = self._running[name][0].board.status
        is_passing = {each.code for each in status.reasons} & {"Starting", "JoinPending"}
        return status.state not in ("WaitingForNode", "Standalone") and not (is_passing or status.restored)
