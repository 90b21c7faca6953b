"""The result of analyzing a stack."""

from dataclasses import dataclass

from mfif_stack.modality import Modality


@dataclass(frozen=True)
class Plan:
    """How a stack is to be read. All indices are those of the stack as it was given.

    Attributes:
        order: Every frame's index, in order of focus.
        reference: The index of the frame whose geometry and exposure are kept.
        modality: How the stack was acquired.
        excluded_indices: Frames in `order` that are not used.
        notes: One sentence for each change that the analysis made.
        starts_forward: Whether the frames after the reference are processed before the others.
        emission_levels: For fluorescence and sections, a value just under the black level, and
            the mean of the brightest frame; otherwise None.
        excess_noise: For each frame, the logarithm of its noise over that of the other frames.
            Empty if it was not measured.
    """

    order: tuple[int, ...]
    reference: int
    modality: Modality = Modality.PHOTOGRAPH
    excluded_indices: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    starts_forward: bool = False
    emission_levels: tuple[float, float] | None = None
    excess_noise: tuple[float, ...] = ()

    @property
    def used(self) -> list[int]:
        """The indices of the frames that are used, in order of focus."""
        return [index for index in self.order if index not in self.excluded_indices]

    @property
    def chains(self) -> list[list[int]]:
        """The used frames on each side of the reference, each list starting with the reference."""
        used = self.used
        position = used.index(self.reference)
        backward = used[position::-1]
        forward = used[position:]
        return [forward, backward] if self.starts_forward else [backward, forward]
