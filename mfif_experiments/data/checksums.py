"""The short checksum by which data, weights and results are identified."""

import hashlib


def compute_digest(data: bytes, length: int = 16) -> str:
    """Compute a truncated SHA-256.

    Args:
        data: The content to hash.
        length: The number of hexadecimal digits to keep, at most 64.

    Returns:
        The first `length` digits, in lower case.
    """
    return hashlib.sha256(data).hexdigest()[:length]
