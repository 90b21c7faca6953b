"""Build an ICC profile from ITU-T H.273 code points: an nclx box or a PNG's cICP chunk."""

import struct
from functools import cache

import numpy as np
from imagecodecs import cms_profile
from numpy.typing import NDArray

from mfif_stack.io.color_profiles import ICC_HEADER_BYTES

_D65 = (0.3127, 0.329)
_BT709 = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_SMPTE_170M = (0.63, 0.34, 0.31, 0.595, 0.155, 0.07)
_P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
_BT709_CODE = 1
_UNSPECIFIED_CODE = 2
#: For each ColourPrimaries code of H.273: the CIE xy of white, and those of red, green and blue.
_PRIMARIES = {
    _BT709_CODE: (_D65, _BT709),
    _UNSPECIFIED_CODE: (_D65, _BT709),
    4: ((0.31, 0.316), (0.67, 0.33, 0.21, 0.71, 0.14, 0.08)),
    5: (_D65, (0.64, 0.33, 0.29, 0.6, 0.15, 0.06)),
    6: (_D65, _SMPTE_170M),
    7: (_D65, _SMPTE_170M),
    9: (_D65, (0.708, 0.292, 0.17, 0.797, 0.131, 0.046)),
    11: ((0.314, 0.351), _P3),
    12: (_D65, _P3),
    22: (_D65, (0.63, 0.34, 0.295, 0.605, 0.155, 0.077)),
}
# TransferCharacteristics codes of H.273.
_PQ = 16
_HLG = 18
#: The decoding exponent of each code that is a power law.
_GAMMA_BY_TRANSFER = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
_BT709_TRANSFERS = (1, 6, 7, 11, 12, 14, 15)
#: With BT.709 primaries, viewers display these transfer codes as sRGB.
_SRGB_TRANSFERS = (1, 2, 6, 13)
#: HDR reference white (ITU-R BT.2408), as a fraction of PQ's peak luminance.
_PQ_REFERENCE_WHITE = 203 / 10_000
#: The same white, as a fraction of HLG's peak scene light.
_HLG_REFERENCE_WHITE = 0.265
#: The signal at which each curve changes from its lower to its upper segment, from its standard.
_HLG_BREAKPOINT = 0.5
_BT709_BREAKPOINT = 0.081
_SRGB_BREAKPOINT = 0.04045
#: The number of samples in a profile's tone curve.
_CURVE_LENGTH = 4096


@cache
def build_profile(primaries_code: int, transfer_code: int, *, is_gray: bool) -> bytes:
    """Build the ICC profile that two code points describe.

    An ICC curve ends at white, so the PQ and HLG curves are clipped at reference white. The
    profile's `cicp` tag gives HDR viewers the unclipped encoding.

    Args:
        primaries_code: ColourPrimaries. An unknown code selects BT.709.
        transfer_code: TransferCharacteristics. An unknown code selects sRGB's curve.
        is_gray: Build a grayscale profile, which has neither primaries nor a `cicp` tag.

    Returns:
        The profile, or b"" if viewers display the codes as sRGB.
    """
    if primaries_code in (_BT709_CODE, _UNSPECIFIED_CODE) and transfer_code in _SRGB_TRANSFERS:
        return b""
    white_point, primaries = _PRIMARIES.get(primaries_code, _PRIMARIES[_UNSPECIFIED_CODE])
    curve = _build_curve(transfer_code)
    if is_gray:
        return cms_profile("gray", whitepoint=white_point, transferfunction=curve)
    profile = cms_profile(
        "rgb", whitepoint=white_point, primaries=primaries, transferfunction=curve
    )
    return _append_tag(profile, b"cicp", build_code_points(primaries_code, transfer_code))


def build_code_points(primaries_code: int, transfer_code: int) -> bytes:
    """Serialize the code points of decoded pixels, which are RGB and full range.

    Args:
        primaries_code: ColourPrimaries, from 0 to 255.
        transfer_code: TransferCharacteristics, from 0 to 255.

    Returns:
        The 4 bytes of a cICP chunk: the two codes, MatrixCoefficients 0 and VideoFullRangeFlag 1.
    """
    return bytes([primaries_code, transfer_code, 0, 1])


def _build_curve(transfer_code: int) -> NDArray:
    """Return the linear light of evenly spaced signal values, as uint16."""
    signal = np.linspace(0, 1, _CURVE_LENGTH)
    if transfer_code == _PQ:  # the EOTF of SMPTE ST 2084
        power = signal ** (32 / 2523)
        numerator = np.maximum(power - 107 / 128, 0)
        denominator = 2413 / 128 - 2392 / 128 * power
        ratio = numerator / denominator
        linear = ratio ** (8192 / 1305) / _PQ_REFERENCE_WHITE
    elif transfer_code == _HLG:  # the inverse OETF of ITU-R BT.2100
        exponent = (signal - 0.55991073) / 0.17883277
        upper = (np.exp(exponent) + 0.28466892) / 12
        linear = np.where(signal <= _HLG_BREAKPOINT, signal**2 / 3, upper) / _HLG_REFERENCE_WHITE
    elif transfer_code in _GAMMA_BY_TRANSFER:
        linear = signal ** _GAMMA_BY_TRANSFER[transfer_code]
    elif transfer_code in _BT709_TRANSFERS:  # the inverse OETF of ITU-R BT.709
        upper = ((signal + 0.099) / 1.099) ** (1 / 0.45)
        linear = np.where(signal < _BT709_BREAKPOINT, signal / 4.5, upper)
    else:  # sRGB, IEC 61966-2-1
        upper = ((signal + 0.055) / 1.055) ** 2.4
        linear = np.where(signal <= _SRGB_BREAKPOINT, signal / 12.92, upper)
    clipped = np.minimum(linear, 1)
    return np.rint(65535 * clipped).astype(np.uint16)


def _append_tag(profile: bytes, signature: bytes, payload: bytes) -> bytes:
    """Add a tag whose type has the same signature. The new table entry shifts all offsets."""
    entry = struct.Struct(">4sII")
    table_start = ICC_HEADER_BYTES + 4
    tag_count = int.from_bytes(profile[ICC_HEADER_BYTES:table_start])
    table_end = table_start + tag_count * entry.size
    padded = profile + bytes(-len(profile) % 4)
    element = signature + bytes(4) + payload
    entries = list(entry.iter_unpack(profile[table_start:table_end]))
    entries.append((signature, len(padded), len(element)))
    table = b"".join(entry.pack(name, start + entry.size, size) for name, start, size in entries)
    header = profile[4:ICC_HEADER_BYTES]
    body = header + len(entries).to_bytes(4) + table + padded[table_end:] + element
    return (len(body) + 4).to_bytes(4) + body
