import asyncio

import pytest

from agent.daemon.report_publisher import ReportPublisher


@pytest.mark.parametrize("turns", range(4))
async def test_it_stops_when_it_is_cancelled_just_as_a_report_arrives(turns):
    publisher = ReportPublisher(api=None, name="node")
    task = asyncio.create_task(publisher.run())
    await asyncio.sleep(0.01)
    publisher.offer(b"{}")
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
