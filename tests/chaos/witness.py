"""The outside record: a synced file that tools, drivers and the model's server append to."""

import json
import os
import threading
from collections import defaultdict
from pathlib import Path


class Witness:
    def __init__(self, folder="."):
        self._path = Path(folder, "witness.jsonl")
        self._read, self._bytes_read, self._lock = defaultdict(list), 0, threading.Lock()

    def note(self, what, **facts):
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        try:
            os.write(descriptor, f"{json.dumps({'what': what, **facts})}\n".encode())
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def notes(self, what, **facts):
        with self._lock, self._path.open("a+b") as file:
            file.seek(self._bytes_read)
            # The last piece is empty, or a line that is still being written.
            for line in file.read().split(b"\n")[:-1]:
                note = json.loads(line)
                self._read[note["what"]].append(note)
                self._bytes_read += len(line) + 1
            return [note for note in self._read[what] if facts.items() <= note.items()]

    def unsettled(self):
        """The runs that a driver set out to start, and that none has seen through."""
        begun = {note["run"] for note in self.notes("starting")}
        return begun - {note["run"] for note in self.notes("settled")}
