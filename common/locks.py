"""Taking turns at a folder, between threads and processes. The system frees the lock of a process that is killed."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

if sys.platform == "win32":
    import _winapi
    import ctypes
    import hashlib
    from ctypes import wintypes

    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel32.CreateMutexW.restype = wintypes.HANDLE

    @contextlib.contextmanager
    def locked(folder: Path) -> Iterator[None]:
        """Windows cannot lock a folder, so a mutex is named after it."""
        digest = hashlib.sha256(os.fsencode(os.path.normcase(folder.resolve()))).hexdigest()
        with contextlib.ExitStack() as stack:
            if mutex := _kernel32.CreateMutexW(None, False, f"Global\\tapewalk-{digest}"):  # or another user has it
                stack.callback(_winapi.CloseHandle, mutex)
                while _winapi.WaitForSingleObject(mutex, 100) == _winapi.WAIT_TIMEOUT:
                    pass  # Ctrl-C is seen between waits
                stack.callback(_kernel32.ReleaseMutex, wintypes.HANDLE(mutex))
            yield

else:
    import fcntl

    @contextlib.contextmanager
    def locked(folder: Path) -> Iterator[None]:
        """On a file system that has no locks, it does not wait."""
        handle = os.open(folder, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):
                fcntl.flock(handle, fcntl.LOCK_EX)
            yield
        finally:
            os.close(handle)
