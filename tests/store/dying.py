"""Runs tfgate, and kills it outright after a given number of journal writes: dying.py COUNT ARGUMENTS...

Each key is written on its own, as an object store does, so that every boundary can be hit.
"""

import itertools
import os
import signal
import sys
import threading

from tfgate.cli.main import main
from tfgate.store.sqlite import SqliteStorage

writes, last, one_at_a_time = itertools.count(1), int(sys.argv.pop(1)), threading.Lock()


def mortal(method):
    def call(*arguments):
        with one_at_a_time:
            result = method(*arguments)
            if next(writes) == last:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

    return call


write = mortal(SqliteStorage.write)
SqliteStorage.swap = mortal(SqliteStorage.swap)
SqliteStorage.write = lambda storage, changes: [write(storage, {key: data}) for key, data in changes.items()]
main()
