"""Leaves a process behind that has its own session and ignores the signals that ask it to stop."""

import os
import signal
import time

ready, notify = os.pipe()
if os.fork():
    os.read(ready, 1)
    print("detached")
else:
    os.setsid()
    for asked in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(asked, signal.SIG_IGN)
    os.write(notify, b".")
    os.closerange(0, 64)
    time.sleep(999)
