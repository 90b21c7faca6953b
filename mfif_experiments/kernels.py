"""Jupyter kernel managers for notebooks that run in parallel.

Jupyter's default manager finds free TCP ports, releases them, and lets the kernel bind them later,
so two kernels that start together can be given the same port. These managers use Unix domain
sockets instead, whose paths are derived from a unique connection file.
"""

import secrets
import tempfile
from pathlib import Path
from typing import Any

from jupyter_client.manager import AsyncKernelManager, KernelManager


def _build_connection_options() -> dict[str, Any]:
    """Return the manager options that select Unix domain sockets with unique paths."""
    connection_file = Path(tempfile.gettempdir(), f"kernel-{secrets.token_hex(8)}.json")
    return {"transport": "ipc", "connection_file": str(connection_file)}


class SocketKernelManager(KernelManager):
    """The blocking manager, which nbval uses."""

    def __init__(self, **options: Any) -> None:
        """Pass `options` to the base class, with the transport and the connection file added."""
        super().__init__(**options, **_build_connection_options())


class AsyncSocketKernelManager(AsyncKernelManager):
    """The asynchronous manager, for papermill's `kernel_manager_class`."""

    def __init__(self, **options: Any) -> None:
        """Pass `options` to the base class, with the transport and the connection file added."""
        super().__init__(**options, **_build_connection_options())
