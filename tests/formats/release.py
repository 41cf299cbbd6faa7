"""The last release, from this repository's history."""

import compileall
import shutil
import subprocess

from tests.support import ROOT

RELEASE = "6f365a3"


def unpack(directory, commit=RELEASE):
    """Returns its checkout. With `directory` as PYTHONPATH, its code runs in place of today's."""
    archive = directory / "release.tar"
    subprocess.run(["git", "archive", "--prefix=condorbus/", "-o", archive, commit], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, directory)
    compileall.compile_dir(directory, quiet=1)
    return directory / "condorbus"
