import asyncio

from reconciler.loop.queue import Priority, WorkQueue


async def drain(queue):
    keys = []
    while len(queue):
        keys.append(await queue.get())
        queue.done(keys[-1])
    return keys


async def test_repeats_are_merged():
    queue = WorkQueue()
    for key in "abab":
        queue.add(key)
    assert await drain(queue) == ["a", "b"]


async def test_changes_go_before_resyncs_and_promote_a_waiting_key():
    queue = WorkQueue()
    for key in "abc":
        queue.add(key, Priority.RESYNC)
    queue.add("d")
    queue.add("c")
    queue.add("d", Priority.RESYNC)
    assert await drain(queue) == ["d", "c", "a", "b"]


async def test_an_active_key_waits_for_its_pass_while_others_run():
    queue = WorkQueue()
    queue.add("a")
    assert await queue.get() == "a"
    queue.add("a")
    queue.add("b")
    assert await queue.get() == "b"
    assert (len(queue), queue.is_idle) == (0, False)
    queue.done("a")
    assert await queue.get() == "a"


async def test_a_timer_adds_the_key_unless_a_pass_came_first():
    queue = WorkQueue()
    queue.add_after("overtaken", 0.01, Priority.RESYNC)
    queue.add_after("later", 0.02, Priority.RESYNC)
    queue.add("overtaken")
    assert await drain(queue) == ["overtaken"]
    assert await asyncio.wait_for(queue.get(), 30) == "later"
