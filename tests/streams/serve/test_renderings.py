import asyncio
import threading

import pytest

from cohortwatch_streams.status import renderings


def rendered(*sources, together=False):
    """How many renderings follow from one request for each source."""
    kept, threads = renderings.Renderings(), []

    def render():
        threads.append(threading.current_thread())
        return b"page"

    async def scenario():
        requests = [kept.get("page", source, render) for source in sources]
        return await asyncio.gather(*requests) if together else [await request for request in requests]

    assert asyncio.run(scenario()) == [b"page"] * len(sources)
    assert threading.main_thread() not in threads
    return len(threads)


def test_each_report_is_rendered_once_and_a_crowd_shares_one_rendering():
    assert rendered(1, 1, 2, 2) == 2
    assert rendered(1, 2, 3, together=True) == 1


def test_a_slow_rendering_outlives_its_report(monkeypatch):
    monkeypatch.setattr(renderings, "SLOW_SECONDS", -1)
    assert rendered(1, 2, 3) == 1


def test_a_failure_is_not_kept():
    async def scenario():
        kept = renderings.Renderings()
        with pytest.raises(ZeroDivisionError):
            await kept.get("page", 1, lambda: 1 / 0)
        assert await kept.get("page", 1, lambda: b"page") == b"page"

    asyncio.run(scenario())
