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


def _spare_gpus(tf: Any, is_shared: bool) -> None:
    """Starting TensorFlow reserves nearly all the memory of each GPU that it sees, though training uses none.

    A program that imported it may want a GPU for its own models: there, memory is taken only as those need it.
    """
    for gpu in tf.config.list_physical_devices("GPU"):
        with contextlib.suppress(RuntimeError, ValueError):  # it is running already, or has been given a limit
            if is_shared:
                tf.config.experimental.set_memory_growth(gpu, True)
            else:
                tf.config.set_visible_devices([], "GPU")


@functools.cache
def tensorflow() -> Any:
    """The module. Unless it is already running or told otherwise, each of its operations gets one thread."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    with _STARTING, _silenced():
        is_shared = "tensorflow" in sys.modules
        try:
            import tensorflow as tf
        except ImportError as error:
            raise MissingExtraError("Training a policy", "rl") from error
        # An operation here takes microseconds, less than handing half of it to another thread.
        if not tf.config.threading.get_intra_op_parallelism_threads():
            with contextlib.suppress(RuntimeError):
                tf.config.threading.set_intra_op_parallelism_threads(1)
        _spare_gpus(tf, is_shared)
        with tf.device("CPU"):
            tf.constant(0)  # starts the devices
    return tf
