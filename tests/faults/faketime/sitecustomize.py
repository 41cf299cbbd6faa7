"""libfaketime 0.9.10 makes Python's `time.sleep` fail with EINVAL, so its processes sleep another way."""

import select
import time

time.sleep = lambda seconds: select.select([], [], [], seconds) and None
