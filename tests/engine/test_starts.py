import threading

from tfgate.engine.starts import Starts


def entering(starts, is_background):
    """Gives an event that is set once another engine has got room."""
    entered = threading.Event()

    def enter():
        with starts.room(is_background):
            entered.set()

    threading.Thread(target=enter, daemon=True).start()
    return entered


def test_an_engine_waits_for_those_that_are_loading_but_never_for_work_ahead():
    starts = Starts(1, seconds=600)
    with starts.room(is_background=True):
        assert entering(starts, False).wait(60)
        waiting = entering(starts, True)
        assert not waiting.wait(0.1)
    assert waiting.wait(60)


def test_an_engine_that_has_loaded_makes_room_while_it_runs():
    starts = Starts(1, seconds=0.05)
    with starts.room(is_background=False):
        assert entering(starts, False).wait(60)
