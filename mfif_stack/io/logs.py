"""Capture the log messages of a decoding library, so that they are not printed."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

#: Its attribute `messages` is a list while the thread is inside `capture_logs`.
_thread_state = threading.local()


def _filter_record(record: logging.LogRecord) -> bool:
    """Store the message and return False if this thread is capturing; else return True."""
    messages = getattr(_thread_state, "messages", None)
    if messages is None:
        return True
    messages.append(record.getMessage())
    return False


@contextmanager
def capture_logs(logger_name: str) -> Iterator[list[str]]:
    """Capture a logger's messages from this thread. Other threads log as usual.

    Args:
        logger_name: The name of the library's logger, such as "tifffile".

    Yields:
        A list to which each message is appended until the block ends.
    """
    logging.getLogger(logger_name).addFilter(_filter_record)
    _thread_state.messages = []
    try:
        yield _thread_state.messages
    finally:
        _thread_state.messages = None
