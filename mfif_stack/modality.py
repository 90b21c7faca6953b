"""The kinds of imaging that need different defaults. The command imports this before NumPy."""

from enum import StrEnum


class Modality(StrEnum):
    """How a stack was acquired. This alone selects the defaults of alignment and fusion.

    Attributes:
        PHOTOGRAPH: Exposure and parallax are corrected, outlier frames are excluded, and frames are
            blended and repainted.
        MICROSCOPY: Any other microscope, such as one with transmitted light. The values are
            measurements. Only a global transform is corrected, every frame is used, and each pixel
            is copied from one frame.
        FLUORESCENCE: Wide-field images of bright objects on a dark background. As MICROSCOPY, but
            coarse detail also counts as focus, since such objects are often smooth.
        SECTIONS: Optical sections, as from a confocal or light-sheet microscope, in which what is
            out of focus is dark. As MICROSCOPY, but the transform is a translation, and brightness
            counts as focus.
    """

    PHOTOGRAPH = "photograph"
    MICROSCOPY = "microscopy"
    FLUORESCENCE = "fluorescence"
    SECTIONS = "sections"

    @property
    def is_measured(self) -> bool:
        """Whether pixel values are measurements, which must not be scaled or mixed."""
        return self is not Modality.PHOTOGRAPH
