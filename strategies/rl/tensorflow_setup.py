"""TensorFlow, started quietly and set up for many small operations."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from tapewalk.errors import MissingExtraError

_STARTING = threading.Lock()


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """Drop what is written to standard error: TensorFlow's C++ reports on missing GPUs whatever its log level."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(original, 2)
        os.close(original)


@functools.cache
def tensorflow() -> Any:
    """The module. Unless it is already running or told otherwise, each of its operations gets one thread."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    with _STARTING, _silenced():
        try:
            import tensorflow as tf
        except ImportError as error:
            raise MissingExtraError("Training a policy", "rl") from error
        # An operation here takes microseconds, less than handing half of it to another thread.
        if not tf.config.threading.get_intra_op_parallelism_threads():
            with contextlib.suppress(RuntimeError):
                tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.constant(0)  # looks for devices
    return tf
