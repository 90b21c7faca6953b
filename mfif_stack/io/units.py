"""Convert the lengths in microscope metadata to microns."""

import math
import re

#: The microns in a centimeter, which is the unit of a TIFF's resolution.
MICRONS_PER_CENTIMETER = 1e4
#: Microns per unit. The keys are case-folded, which maps the micro sign to the Greek letter.
_MICRONS_PER_UNIT = {
    "pm": 1e-6, "picometer": 1e-6, "å": 1e-4, "angstrom": 1e-4, "ångström": 1e-4,
    "nm": 1e-3, "nanometer": 1e-3, "um": 1.0, "μm": 1.0, "μ": 1.0, "micron": 1.0,
    "micrometer": 1.0, "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4,
    "dm": 1e5, "m": 1e6, "meter": 1e6, "in": 25_400.0, "inch": 25_400.0, "inches": 25_400.0,
}  # fmt: skip


def parse_number(value: object) -> float | None:
    """Parse a metadata value as a number.

    Args:
        value: A number, a string, or None if the entry is absent.

    Returns:
        The value as a finite float, or None if it is not one.
    """
    try:
        number = float(str(value))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def convert_to_microns(value: object, unit: object) -> float | None:
    """Convert a length to microns.

    Args:
        value: The length, as a number or a string.
        unit: Its unit as a symbol or a word in any case, such as "nm" or "Micrometres".

    Returns:
        The length, or None if `value` is not a number or `unit` is not a length, such as "pixel".
    """
    # ImageJ metadata can contain the micro sign as a literal Unicode escape.
    name = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), str(unit))
    name = name.strip().casefold().replace("metre", "meter")
    name = re.sub(r"(?<=meter)s$|(?<=micron)s$|(?<=angstrom)s$", "", name)
    number = parse_number(value)
    if number is None or name not in _MICRONS_PER_UNIT:
        return None
    return number * _MICRONS_PER_UNIT[name]
