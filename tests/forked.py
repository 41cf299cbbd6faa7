"""Runs a command in a fork of a process that has imported condorbus, which spares most of its start-up."""

import importlib
import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_PACKAGES = [
    importlib.import_module(f"condorbus.{name}") for name in ("cli", "common", "consumers", "producers")
]
_CONTEXT.set_forkserver_preload(
    [
        *("pytest", "duckdb", "rich.progress", "rich.table", __name__),
        *(
            module.name
            for package in _PACKAGES
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
            if not module.name.endswith("__main__")
        ),
    ]
)


def run(arguments, environment, directory, text="", timeout=400):
    with tempfile.TemporaryDirectory() as scratch:
        streams = [Path(scratch, name) for name in ("in", "out", "err")]
        streams[0].write_text(text)
        os.umask(umask := os.umask(0o022))
        process = _CONTEXT.Process(
            target=_main, args=(arguments, dict(environment), directory, umask, streams)
        )
        process.start()
        try:
            process.join(timeout)
            assert process.exitcode is not None, f"{arguments} did not end: {streams[2].read_text()}"
        finally:
            process.kill()
        return subprocess.CompletedProcess(
            arguments, process.exitcode, *(each.read_text() for each in streams[1:])
        )


def _main(arguments, environment, directory, umask, streams):
    from condorbus.cli.main import main

    os.chdir(directory)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND), number)
    sys.stdin, sys.stdout, sys.stderr = (
        os.fdopen(number, mode, 1 if number == 2 else -1, closefd=False) for number, mode in enumerate("rww")
    )
    sys.argv = ["condorbus", *arguments]
    main()
