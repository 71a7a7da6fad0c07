import threading

from tickonce.stores import REPLAY_WINDOW, MemoryStore
from tickonce.testing.conformance.space import LANE, PAST, Space, create, edit, keys


class Clock:
    now = PAST

    def __call__(self):
        return self.now


def test_a_virtual_clock_decides_what_is_due_to_the_millisecond():
    clock = Clock()
    space = Space(MemoryStore(clock))
    space.write(create("a", PAST + 10))
    for wake in (PAST + 10, PAST + 15):
        clock.now = wake - 1
        assert space.claim().records == []
        clock.now = wake
        assert keys(space.claim(lease=5).records) == ["a"]


def test_tokens_grow_across_a_deletion_while_the_clock_stands_still():
    space = Space(MemoryStore(Clock()))
    first = space.hold("a")
    space.write(edit(first, body=None))
    assert space.hold("a").token > first.token


def test_a_commit_is_remembered_for_the_replay_window_and_no_longer():
    clock = Clock()
    space = Space(MemoryStore(clock))
    first, second = space.write(create("first")), space.write(create("second"))
    clock.now += REPLAY_WINDOW
    space.write(create("b"))
    assert space.conflicts(create("first"), op=first, replay=True) == {}
    clock.now += 1
    space.write(create("c"))
    assert len(space.conflicts(create("second"), op=second, replay=True)) == 1


def test_a_hint_wakes_a_waiting_thread():
    space = Space(MemoryStore())
    hints = space.store.subscribe(space.name)
    threading.Thread(target=space.write, args=[create("a")]).start()
    assert hints.wait(600) == {LANE: PAST}
