"""A program on a pty, seen through a terminal emulator."""

import fcntl
import os
import select
import termios

import pyte

from support.harness import wait_for


class Terminal:
    """Runs agentrun, or the `executable` among the options, as its foreground job."""

    def __init__(self, cli, *args, columns=100, lines=24, env=None, **options):
        self.screen = pyte.HistoryScreen(columns, lines, history=100_000)
        #: Every byte that was written to the terminal.
        self.written = b""
        self._stream = pyte.ByteStream(self.screen)
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (lines, columns))
        self.process = cli.start(
            *args,
            env={"TERM": "xterm-256color", **(env or {})},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **{"stdin": slave, "stdout": slave, "stderr": slave, **options},
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()

    @property
    def rows(self):
        """The scrollback and the screen, without trailing blank rows."""
        columns = range(self.screen.columns)
        past = ["".join(row[x].data for x in columns) for row in self.screen.history.top]
        return "\n".join(row.rstrip() for row in past + self.screen.display).rstrip().split("\n")

    def wait_for(self, *texts):
        """Wait until the rows contain all of these texts, and return the rows."""

        def shown():
            self._read()
            return all(text in "\n".join(self.rows) for text in texts)

        try:
            wait_for(shown, texts, seconds=60)
        except AssertionError as error:
            raise AssertionError("\n".join([str(error), *self.rows])) from None
        return self.rows

    def type(self, keys):
        os.write(self._master, keys.encode())

    def resize(self, columns, lines):
        self._read()
        self.screen.resize(lines, columns)
        termios.tcsetwinsize(self._master, (lines, columns))

    def finish(self):
        """Wait for the program, and return its exit code."""
        wait_for(lambda: self._read() or self.process.poll() is not None, "the exit")
        self._read()
        return self.process.returncode

    def hang_up(self):
        if self._master is not None:
            os.close(self._master)
            self._master = None

    def _read(self):
        while select.select([self._master], [], [], 0.02)[0]:
            try:
                data = os.read(self._master, 1 << 16)
            except OSError:  # the other end is closed
                return
            if not data:
                return
            self.written += data
            self._stream.feed(data)
