"""Convert a decoder's exception to an `InputError` that names the file and the cause."""

import re
import struct

from mfif_stack.errors import InputError

#: What the decoders raise for a file that violates its format.
DECODER_ERRORS = (
    ValueError, RuntimeError, SyntaxError, EOFError, LookupError, OSError, TypeError,
    ArithmeticError, struct.error,
)  # fmt: skip
#: How decoders report a valid feature that they lack. An "unsupported marker" is a corrupt JPEG.
_UNSUPPORTED_PATTERN = re.compile(
    r"not supported|unsupported(?! marker)|cannot handle|not implemented", re.IGNORECASE
)


def build_read_error(name: object, cause: object) -> InputError:
    """Build the error for a file that cannot be decoded.

    Args:
        name: The path of the file, or the name of the page.
        cause: The decoder's exception or message. Its first line is quoted.

    Returns:
        An error that reports an unsupported feature if `cause` does, else a damaged file.
    """
    first_line = str(cause).strip().partition("\n")[0]
    if isinstance(cause, NotImplementedError) or _UNSUPPORTED_PATTERN.search(first_line):
        return build_unsupported_error(name, first_line)
    return InputError(f"{name} is damaged or truncated ({first_line})")


def build_unsupported_error(name: object, feature: str) -> InputError:
    """Build the error for a valid file that uses a feature which no decoder implements.

    Args:
        name: The path of the file, or the name of the page.
        feature: A noun phrase, such as "deep pixels".

    Returns:
        An error that names the feature and suggests a conversion.
    """
    return InputError(f"{name} uses an unsupported feature ({feature}): convert it to plain TIFF")
