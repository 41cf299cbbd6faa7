"""One server of a kind for all the processes of a test run. The first that needs it starts it."""

import pickle
import shutil

from filelock import FileLock


def shared(kind, folder):
    path = folder / f"{kind.__name__}.server"
    with FileLock(f"{path}.lock"):
        if not path.exists():
            path.write_bytes(pickle.dumps(kind().__enter__()))
        return pickle.loads(path.read_bytes())


def stop_shared(folder):
    for path in folder.glob("*.server"):
        pickle.loads(path.read_bytes()).__exit__()
    shutil.rmtree(folder)
