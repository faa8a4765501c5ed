"""The ways to run a model. Each gives, for each feed, the outputs or why it was refused."""

import os
import pickle
import signal
import subprocess
import tempfile
import traceback
from pathlib import Path

import ml_dtypes
import numpy as np

import pliant

TIME_LIMIT = 120


class Fault(Exception):
    """Something that Pliant got wrong."""


def isolated(function, *arguments):
    """Calls a function in a child process, so that a crash or a hang is a Fault like any other."""
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(TIME_LIMIT)
        try:
            result = function(*arguments)
        except Fault as fault:
            result = fault
        except BaseException:
            result = RuntimeError(traceback.format_exc())
        with open(writer, "wb") as pipe:
            pickle.dump(result, pipe)
        os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    result = Fault(f"the process ended with {status}") if status else pickle.loads(answer)
    if isinstance(result, Exception):
        raise result
    return result


def execute(*command, **environment):
    """The output of a command that must succeed."""
    options = {"capture_output": True, "text": True, "env": os.environ | environment, "timeout": TIME_LIMIT}
    try:
        process = subprocess.run(command, **options)
    except subprocess.TimeoutExpired as error:
        raise Fault(error) from None
    if process.returncode:
        raise Fault(f"{Path(command[0]).name} ended with {process.returncode}: {process.stderr[:3000]}")
    return process.stdout


def read_array(path):
    array = np.load(path)
    return array.view(ml_dtypes.bfloat16) if array.dtype.kind == "V" else array


def read_result(folder):
    if (folder / "error").exists():
        return (folder / "error").read_text()
    return [read_array(folder / f"out{number}.npy") for number in range(len(list(folder.glob("out*"))))]


def run_on_folders(command, model, feeds):
    """Runs command(the model's path) with a folder of inputs for each feed. Gives what it printed too."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "model").write_bytes(model)
        folders = [root / str(number) for number in range(len(feeds))]
        for folder, feed in zip(folders, feeds, strict=True):
            folder.mkdir()
            for number, value in enumerate(feed):
                np.save(folder / f"in{number}.npy", value)
        return execute(*command(root / "model"), *folders), list(map(read_result, folders))


def interpret(program, model, stage, feeds):
    """Feeds are in the model's order. Also returns the graph's text, if the stage is `reparsed`."""
    file = model.encode() if isinstance(model, str) else model.SerializeToString()
    return run_on_folders(lambda path: [program, path, stage], file, [feed.values() for feed in feeds])


def run_compiled(source, feeds, compiler, options):
    """Compiles once, and runs on one thread and on three, which must give the same bits."""

    def run(model, feed):
        try:
            return model.run(feed)
        except pliant.Error as error:
            return str(error)

    def bits(result):
        return result if isinstance(result, str) else [output.tobytes() for output in result]

    os.environ["CC"] = compiler
    with tempfile.NamedTemporaryFile() as file:
        try:
            alone = pliant.compile(source, threads=1, **options)
        except pliant.Error as error:
            raise Fault(f"cannot compile: {error}") from None
        alone.save(file.name)
        shared = pliant.load(file.name, threads=3)
    results = [run(alone, feed) for feed in feeds]
    # In reverse, so that each run finds other leftovers in the workspace.
    for feed, result in reversed(list(zip(feeds, results, strict=True))):
        if bits(run(shared, feed)) != bits(result):
            raise Fault("one thread and three give different bits")
    return results


def run_sanitized(command, model, feeds):
    """Runs a sanitized command on sanitized code. That is portable, as the sanitizer misses masked loads."""
    compiler = str(Path(__file__).with_name("sanitizing-cc"))
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "model").write_bytes(model.SerializeToString())
        execute(command, "compile", root / "model", "--cpu", "portable", "-o", root / "code", CC=compiler)
        results = []
        for feed in feeds:
            for key, value in feed.items():
                np.save(root / f"{key}.in.npy", value)
            execute(
                command, "run", root / "code", *(f"{key}={root / key}.in.npy" for key in feed), "-o", root
            )
            results.append([read_array(root / f"{port.name}.npy") for port in model.graph.output])
        return results
