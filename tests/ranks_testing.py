"""Runs models on several ranks. One mpirun serves many tests, since starting one takes seconds.

Run as a program, this is one of its ranks.
"""

import os
import subprocess
import sys
from contextlib import contextmanager
from multiprocessing.connection import Client, Listener

import pliant

MOST_RANKS = 6
PATIENCE = 120  # seconds, after which a rank counts as hung
# MPI does not free all that it allocates.
WITHOUT_LEAKS = ["env", "LSAN_OPTIONS=detect_leaks=0"]


def mpirun(count, *command, btl="self,vader"):
    """A command line that works for root, and with more ranks than cores."""
    settings = {"pml": "ob1", "btl": btl, "mpi_yield_when_idle": 1, "odls_base_sigkill_timeout": 0}
    options = [word for name, value in settings.items() for word in ("--mca", name, value)]
    options += ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", count]
    return ["mpirun", *map(str, options), *map(str, command)]


def launch(count, *command, **options):
    return subprocess.run(
        mpirun(count, *command), capture_output=True, text=True, timeout=PATIENCE, **options
    )


class Ranks:
    def __init__(self, folder, connections):
        self.folder, self.connections, self.files = folder, connections, 0

    def compile(self, source, count, **options):
        self.files += 1
        path = self.folder / f"{self.files}.pliant"
        source = source.encode() if isinstance(source, str) else source
        path.write_bytes(pliant.compile(source, ranks=count, emit="file", **options))
        return path

    def serve(self, paths, runs, **options):
        """Each run has a feed for each rank, and gives the outputs of each, or else the text of its error."""
        connections = self.connections[: len(paths)]
        for rank, connection in enumerate(connections):
            connection.send((len(paths), paths[rank], [feeds[rank] for feeds in runs], options))
        for connection in connections:
            assert connection.poll(PATIENCE), "a rank hangs"
        return list(zip(*(connection.recv() for connection in connections), strict=True))

    def run(self, source, runs, **options):
        count = len(runs[0])
        return self.serve([self.compile(source, count, **options)] * count, runs)


@contextmanager
def started_ranks(folder):
    with Listener(family="AF_UNIX") as listener:
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        job = subprocess.Popen(
            mpirun(MOST_RANKS, sys.executable, __file__, listener.address), env=environment
        )
        try:
            listener._listener._socket.settimeout(PATIENCE)
            connections = [listener.accept() for _ in range(MOST_RANKS)]
            connections.sort(key=lambda connection: connection.recv())
            yield Ranks(folder, connections)
            for connection in connections:
                connection.send(None)
            assert job.wait(PATIENCE) == 0
        finally:
            job.terminate()


def outcome(work, *arguments, **options):
    try:
        return work(*arguments, **options)
    except pliant.Error as error:
        return str(error)


def be_a_rank(address):
    from mpi4py import MPI

    rank = MPI.COMM_WORLD.rank
    worlds = {count: MPI.COMM_WORLD.Split(rank < count) for count in range(1, MOST_RANKS + 1)}
    connection = Client(address)
    connection.send(rank)
    while request := connection.recv():
        count, path, feeds, options = request
        options = {name: values[rank] for name, values in options.items()}
        model = outcome(pliant.load, path, threads=1, communicator=worlds[count], **options)
        connection.send([model if isinstance(model, str) else outcome(model.run, feed) for feed in feeds])


if __name__ == "__main__":
    be_a_rank(sys.argv[1])
