"""The library's OpenCV steps around DTMStack's networks, as graphs that a browser can run.

The graphs have no weights of their own. They correct one transform and one gain a frame, detect
local motion without correcting it, and omit whatever only large or low-contrast frames need.
Browser tests compare the demo's result with that of `fuse`. Each class is exported to a file of its
name in lower case, and the scripts in `book/extra/demo` address the inputs by the parameter names
of `forward`.

A transform is a 2x3 matrix on coordinates whose origin is the image's center and whose unit is half
its width. Pixel values range from 0 to 255. In shapes, (h, w) is the size of an image, and (H, W)
is that size padded to multiples of `BLOCK_PIXELS`. A cell is 2x2 pixels. The grayscale images on
which frames are registered are NaN where a frame is fully transparent.

Divisors are clamped, because the exporter drops the addition of a tiny constant.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core.fusion.dtmstack import MIN_BLEND_WEIGHT
from mfif_core.fusion.frame_scoring import BLOCK_PIXELS, MARGIN_PIXELS
from mfif_core.fusion.repainting import (
    GATE_RADIUS_CELLS,
    JUMP_RADIUS_CELLS,
    MIN_JUMP_FRACTION,
    MIN_REGRET,
    REGRET_RADIUS_CELLS,
)
from mfif_core.fusion.running_statistics import INVALID_PENALTY, TEMPERATURES
from mfif_stack import pixels
from mfif_stack.alignment.exposure import GAMMA
from mfif_stack.alignment.flow import MIN_SHIFT_PIXELS
from mfif_stack.alignment.pyramid import SMOOTHING_SIGMA
from mfif_stack.alignment.refinement import MIN_RESIDUAL_FRACTION, TILE_PRECISION_PIXELS

#: The side of a registration tile. `alignment.refinement` uses the same on its small levels.
TILE_PIXELS = 8
#: The number of iteratively reweighted least-squares solutions in one Gauss-Newton step.
REWEIGHTING_COUNT = 3
#: A similarity has a change of scale, a rotation, and a shift in x and in y.
PARAMETER_COUNT = 4
#: The correlation of two images ignores what a Gaussian blur of this sigma preserves.
HIGHPASS_SIGMA_PIXELS = 2
#: The gradient energy of a frame is summed over at most this many evenly spaced rows.
MAX_SAMPLED_ROW_COUNT = 32
#: Logits are clamped to this magnitude before `exp`, as in `fusion.dtmstack`.
MAX_LOGIT = 20
#: A tile's structure tensor is damped by this fraction of its trace, as in `alignment.flow`.
STRUCTURE_DAMPING = 0.02
#: A tile whose mean squared gradient is below this, in an image of mean 1, is uniform or invalid.
MIN_TILE_CONTRAST = 1e-9


class Unpack(nn.Module):
    """Convert the pixels of an HTML canvas to the inputs of the other graphs."""

    def forward(self, frame: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Separate the color planes, and measure the frame's sharpness.

        Args:
            frame: uint8 RGBA of shape (h, w, 4).

        Returns:
            The RGB planes (1, 3, h, w), the grayscale image (1, 1, h, w), and the sum of squared
            horizontal differences on a sample of rows (1,).
        """
        rgb = frame[..., :3].float()
        height = frame.shape[0]
        row_indices = torch.arange(0, height, height // MAX_SAMPLED_ROW_COUNT + 1)
        rows = rgb[row_indices]
        differences = rows[:, 1:] - rows[:, :-1]
        gradient_energy = differences.square().sum()
        planes = rgb.permute(2, 0, 1)[None]
        is_visible = frame[..., 3].float() > 0
        grayscale = torch.where(is_visible, _convert_to_grayscale(planes), torch.nan)
        return planes, grayscale, gradient_energy[None]


class Halve(nn.Module):
    """Compute the next coarser level of a pyramid."""

    def forward(self, grey: Tensor) -> Tensor:
        """Average each 2x2 block of pixels.

        Args:
            grey: A grayscale image of shape (1, 1, h, w).

        Returns:
            Shape (1, 1, h // 2, w // 2).
        """
        return F.avg_pool2d(grey, 2)


class Register(nn.Module):
    """One Gauss-Newton step of `mfif_stack.alignment.refinement`, for a similarity transform."""

    def forward(self, fixed: Tensor, moving: Tensor, motion: Tensor) -> tuple[Tensor, ...]:
        """Refine the transform between two frames on one pyramid level.

        Args:
            fixed: A grayscale image of shape (1, 1, h, w).
            moving: A grayscale image of the same shape.
            motion: The current transform from `fixed` to `moving`, of shape (2, 3).

        Returns:
            The refined transform (2, 3); the correlation of the high-pass images under `motion`
            (1,); and the gain that gives `moving` the exposure of `fixed` (1,).
        """
        fixed, moving, valid_mask, gain, x, y = _align_pair(fixed, moving, motion)
        correlation = _compute_highpass_correlation(fixed, moving, valid_mask)

        tiles = _compute_tile_samples(fixed, moving, valid_mask)
        parameters = _fit_similarity(tiles, x, y)
        pixel_size = x[0, 1] - x[0, 0]
        scale, rotation, shift_x, shift_y = parameters * pixel_size
        step = torch.stack([1 + scale, -rotation, shift_x, rotation, 1 + scale, shift_y])
        homogeneous_step = torch.cat([step.view(2, 3), torch.eye(3)[2:]])
        return motion @ homogeneous_step, correlation[None], gain[None]


class Parallax(nn.Module):
    """Measure the motion that a transform leaves, as `flow.compute_local_motion_mask` does."""

    def forward(self, fixed: Tensor, moving: Tensor, transform: Tensor) -> Tensor:
        """Find the textured tiles whose difference a shift of their own explains.

        Args:
            fixed: A grayscale image of shape (1, 1, h, w).
            moving: A grayscale image of the same shape.
            transform: The estimated transform from `fixed` to `moving`, of shape (2, 3).

        Returns:
            Their fraction of all textured tiles, of shape (1,).
        """
        fixed, moving, valid_mask, *_ = _align_pair(fixed, moving, transform)
        gradient_x, gradient_y, difference = _compute_tile_samples(fixed, moving, valid_mask)
        column_count = fixed.shape[3] // TILE_PIXELS

        def compute_moment(first: Tensor, second: Tensor) -> Tensor:
            """Return the mean product in the 3x3 tiles around each tile."""
            tile_means = (first * second).mean(0)
            return _apply_box_filter(tile_means.reshape(1, 1, -1, column_count), 1)

        structure_xx = compute_moment(gradient_x, gradient_x)
        structure_xy = compute_moment(gradient_x, gradient_y)
        structure_yy = compute_moment(gradient_y, gradient_y)
        residual_x = compute_moment(gradient_x, difference)
        residual_y = compute_moment(gradient_y, difference)
        contrast = structure_xx + structure_yy

        # Each tile's least-squares shift, by Cramer's rule.
        damping = STRUCTURE_DAMPING * contrast.clamp(min=MIN_TILE_CONTRAST)
        structure_xx = structure_xx + damping
        structure_yy = structure_yy + damping
        determinant = structure_xx * structure_yy - structure_xy.square()
        shift_x = (structure_yy * residual_x - structure_xy * residual_y) / determinant
        shift_y = (structure_xx * residual_y - structure_xy * residual_x) / determinant
        explained = shift_x * residual_x + shift_y * residual_y

        is_large = explained > MIN_SHIFT_PIXELS**2 * contrast
        is_dominant = explained > compute_moment(difference, difference) / 2
        is_textured = _compute_texture_mask(contrast)
        moving_count = (is_large & is_dominant & is_textured).float().sum()
        textured_count = is_textured.float().sum()
        return (moving_count / textured_count.clamp(min=1))[None]


class Place(nn.Module):
    """Align a frame to the reference, and pad it to whole blocks."""

    def forward(self, planes: Tensor, motion: Tensor, gain: Tensor) -> tuple[Tensor, ...]:
        """Apply a transform and a gain.

        Args:
            planes: RGB of shape (1, 3, h, w).
            motion: The transform from the reference to this frame, of shape (2, 3).
            gain: The factor for the pixel values, of shape (1,).

        Returns:
            The two inputs of DTMStack's score step, which include a margin of `MARGIN_PIXELS`:
            grayscale (1, 1, H + 4, W + 4) and half-size RGB (1, 3, H / 2 + 2, W / 2 + 2). Then the
            aligned frame (1, 3, H, W), and 1 for each cell that it covers entirely
            (1, 1, H / 2, W / 2).
        """
        height, width = planes.shape[2:]
        aligned, valid_mask, *_ = _warp_image(planes, motion, "bicubic")
        aligned = (aligned * gain).clamp(0, 255)
        padded = _pad_to_blocks(aligned, height, width, MARGIN_PIXELS)
        valid_mask = _pad_to_blocks(valid_mask, height, width)
        valid_cells = -F.max_pool2d(-valid_mask, 2)
        grayscale = _convert_to_grayscale(padded)
        half_size_rgb = F.avg_pool2d(padded, 2)
        frame = padded[..., MARGIN_PIXELS:-MARGIN_PIXELS, MARGIN_PIXELS:-MARGIN_PIXELS]
        return grayscale, half_size_rgb, frame, valid_cells


class Gather(nn.Module):
    """Add a frame to the blend and its `RunningStatistics`, as `dtmstack.blend_frames` does."""

    def forward(
        self,
        pictures: Tensor,
        masses: Tensor,
        frame: Tensor,
        new: Tensor,
        logit: Tensor,
        seen: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Update the running state with one frame.

        Args:
            pictures: Shape (5, 3, H, W): the blend, the weighted mean for each of `TEMPERATURES`,
                the minimum and the maximum.
            masses: Shape (1, 5, H / 2, W / 2): the blend's total weight, the log of each mean's
                total weight, the first mean's largest log weight, and the largest local average
                of a frame's focus score.
            frame: The aligned frame, of shape (1, 3, H, W).
            new: Its focus score, of shape (1, 1, H / 2, W / 2).
            logit: The log odds that it is sharper than all earlier frames, of the same shape.
            seen: 1 for each cell that it covers and otherwise 0, of the same shape.

        Returns:
            The next values of `pictures` and `masses`.
        """
        total_weight, log_totals, max_log_weight, best_window_score = _split_cell_state(masses)
        odds = logit.clamp(-MAX_LOGIT, MAX_LOGIT).exp() * seen
        total_weight = total_weight + odds
        # The total is 0 in a cell that is transparent in every frame so far.
        probability = odds / total_weight.clamp(min=math.exp(-MAX_LOGIT))
        blend_weight = (probability - MIN_BLEND_WEIGHT) / (1 - 2 * MIN_BLEND_WEIGHT)
        blend_weight = blend_weight.clamp(0, 1)
        total_weight = total_weight / odds.clamp(min=1)  # in units of the largest weight

        temperatures = torch.tensor(TEMPERATURES, dtype=torch.float32)[:, None, None]
        log_weights = new / temperatures + (seen - 1) * INVALID_PENALTY
        mean_weights = torch.sigmoid(log_weights - log_totals)
        # This is logaddexp(log_totals, log_weights), in a form that cannot overflow.
        larger_weights = torch.maximum(mean_weights, 1 - mean_weights)
        log_totals = torch.maximum(log_totals, log_weights) - larger_weights.log()
        max_log_weight = torch.maximum(max_log_weight, log_weights[:, :1])
        window_score = _apply_box_filter(new, REGRET_RADIUS_CELLS)
        best_window_score = torch.maximum(best_window_score, window_score)
        cell_state = torch.cat([total_weight, log_totals, max_log_weight, best_window_score], 1)

        cell_weights = torch.cat([blend_weight, mean_weights], 1)
        pixel_weights = _upsample_cells(cell_weights).transpose(0, 1)
        averages, minimum, maximum = _split_image_state(pictures)
        averages = averages + pixel_weights * (frame - averages)
        is_valid = F.interpolate(seen, scale_factor=2) > 0
        minimum = torch.where(is_valid, torch.minimum(minimum, frame), minimum)
        maximum = torch.where(is_valid, torch.maximum(maximum, frame), maximum)
        return torch.cat([averages, minimum, maximum]), cell_state


class Finish(nn.Module):
    """Repaint the occlusion edges of the blend, within the bounds of `fusion.repainting`.

    Args:
        repaint: DTMStack's repainting network.
    """

    def __init__(self, repaint: nn.Module) -> None:
        """Register `repaint` as a submodule, so that its weights are exported with the graph."""
        super().__init__()
        self.repaint = repaint

    def forward(self, pictures: Tensor, masses: Tensor, decisions: Tensor, count: Tensor) -> Tensor:
        """Compute the fused image from the final state of `Gather`.

        Args:
            pictures: The images of that state, of shape (5, 3, H, W).
            masses: The per-cell maps of that state, of shape (1, 5, H / 2, W / 2).
            decisions: The index of each cell's sharpest frame, of shape (1, 1, H / 2, W / 2).
            count: The number of frames, of shape (1,).

        Returns:
            Opaque uint8 RGBA of shape (H, W, 4), for an HTML canvas.
        """
        averages, minimum, maximum = _split_image_state(pictures)
        _, log_totals, max_log_weight, best_window_score = _split_cell_state(masses)
        blend = averages[:1]
        dominance = (max_log_weight - log_totals[:, :1]).exp()
        black_level = blend.min()
        value_range = (blend.max() - black_level).clamp(min=1)
        differences = (averages[1:] - blend).flatten(0, 1)[None]
        normalized_blend = (blend - black_level) / value_range
        (residual,) = self.repaint(normalized_blend, differences / value_range, dominance)

        best_score = max_log_weight * TEMPERATURES[0]
        gate = _compute_gate(decisions, count, best_score, best_window_score)
        repainted = blend + value_range * residual * _upsample_cells(gate)
        lower_bound = torch.minimum(blend, -_dilate_map(-minimum, 1))
        upper_bound = torch.maximum(blend, _dilate_map(maximum, 1))
        rgb = repainted.clamp(lower_bound, upper_bound).round()[0]
        alpha = torch.full_like(rgb[:1], 255)
        rgba = torch.cat([rgb, alpha])
        return rgba.permute(1, 2, 0).to(torch.uint8)


def _compute_padding_indices(length: int, margin: int) -> Tensor:
    """Return the indices that extend an axis by reflection to whole blocks plus two margins."""
    block_count = (length + BLOCK_PIXELS - 1) // BLOCK_PIXELS
    indices = torch.arange(block_count * BLOCK_PIXELS + 2 * margin) - margin
    indices = torch.maximum(indices, -1 - indices)
    return torch.minimum(indices, 2 * length - 1 - indices)


def _pad_to_blocks(image: Tensor, height: int, width: int, margin: int = 0) -> Tensor:
    """Extend (1, C, height, width) by reflection to (1, C, H + 2 * margin, W + 2 * margin)."""
    image = image[:, :, _compute_padding_indices(height, margin)]
    return image[..., _compute_padding_indices(width, margin)]


def _convert_to_grayscale(rgb: Tensor) -> Tensor:
    """Return the luma (1, 1, h, w) of RGB planes (1, 3, h, w)."""
    luma_weights = torch.tensor(pixels.LUMA_WEIGHTS, dtype=torch.float32)[:, None, None]
    return (rgb * luma_weights).sum(1, keepdim=True)


def _upsample_cells(maps: Tensor) -> Tensor:
    """Interpolate per-cell maps bilinearly to per-pixel maps."""
    return F.interpolate(maps, scale_factor=2, mode="bilinear")


def _dilate_map(values: Tensor, radius: int) -> Tensor:
    """Return the maximum of each square window with side `2 * radius + 1`."""
    return F.max_pool2d(values, 2 * radius + 1, 1, radius)


def _apply_box_filter(values: Tensor, radius: int) -> Tensor:
    """Return the mean of each square window with side `2 * radius + 1`, excluding the padding."""
    return F.avg_pool2d(values, 2 * radius + 1, 1, radius, count_include_pad=False)


def _apply_gaussian_blur(image: Tensor, sigma: float) -> Tensor:
    """Blur (1, 1, h, w) with a Gaussian that is truncated at 3 `sigma`, replicating the border."""
    radius = int(3 * sigma)
    exponents = [-(offset**2) / (2 * sigma**2) for offset in range(-radius, radius + 1)]
    kernel = torch.tensor(exponents).softmax(0)
    image = F.pad(image, (radius,) * 4, "replicate")
    image = F.conv2d(image, kernel.view(1, 1, -1, 1))
    return F.conv2d(image, kernel.view(1, 1, 1, -1))


def _warp_image(
    image: Tensor, transform: Tensor, interpolation: str
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the warped image, its valid mask (1, 1, h, w), and each pixel's x and y (h, w)."""
    ones = torch.ones_like(image[0, 0])
    row_numbers = ones.cumsum(0)  # from 1
    column_numbers = ones.cumsum(1)
    height = row_numbers[-1, 0]
    width = column_numbers[0, -1]
    x = (2 * column_numbers - 1 - width) / width
    y = (2 * row_numbers - 1 - height) / width
    source_x, source_y = (row[0] * x + row[1] * y + row[2] for row in transform)
    # grid_sample measures y in half heights.
    grid = torch.stack([source_x, source_y * width / height], -1)[None]
    is_inside = grid.abs().amax(-1) <= 1
    valid_mask = is_inside[None].float()
    warped = F.grid_sample(image, grid, interpolation, "border", align_corners=False)
    return warped, valid_mask, x, y


def _align_pair(fixed: Tensor, moving: Tensor, transform: Tensor) -> tuple[Tensor, ...]:
    """Smooth two grayscale images, warp `moving`, and normalize both to the mean of `fixed`.

    Returns the two images, the mask of the pixels that are valid in both, the gain that was applied
    to `moving`, and the x and y of `_warp_image`.
    """
    fixed = _apply_gaussian_blur(fixed, SMOOTHING_SIGMA)
    moving = _apply_gaussian_blur(moving, SMOOTHING_SIGMA)
    moving, valid_mask, x, y = _warp_image(moving, transform, "bilinear")
    is_transparent = (fixed + moving).isnan()
    fixed = fixed.masked_fill(is_transparent, 0)
    moving = moving.masked_fill(is_transparent, 0)
    valid_mask = valid_mask.masked_fill(is_transparent, 0)
    # Erode by 2 pixels. The padding with zeros also excludes the border of the image.
    valid_mask = F.pad(valid_mask, (2,) * 4)
    valid_mask = -F.max_pool2d(-valid_mask, 5, 1)

    gain = _estimate_gain(fixed, moving, valid_mask)
    mean_intensity = fixed.mean() + 1
    return fixed / mean_intensity, moving * gain / mean_intensity, valid_mask, gain, x, y


def _compute_texture_mask(contrast: Tensor) -> Tensor:
    """Mark the tiles with at least half the typical `contrast`, ignoring the uniform ones."""
    is_valid = contrast > MIN_TILE_CONTRAST
    log_contrast = contrast.clamp(min=MIN_TILE_CONTRAST).log() * is_valid.float()
    # The library uses the median here, for which ONNX has no operator.
    geometric_mean = (log_contrast.sum() / is_valid.float().sum().clamp(min=1)).exp()
    return contrast >= geometric_mean / 2


def _estimate_gain(fixed: Tensor, moving: Tensor, valid_mask: Tensor) -> Tensor:
    """Return the factor for `moving` that equalizes total linear intensity, a defocus invariant."""
    fixed_total = (fixed**GAMMA * valid_mask).sum() + 1
    moving_total = (moving**GAMMA * valid_mask).sum() + 1
    return (fixed_total / moving_total) ** (1 / GAMMA)


def _compute_highpass_correlation(fixed: Tensor, moving: Tensor, valid_mask: Tensor) -> Tensor:
    """Return the normalized correlation of the high-pass images. It is 1 if either is uniform."""
    fixed_highpass = (fixed - _apply_gaussian_blur(fixed, HIGHPASS_SIGMA_PIXELS)) * valid_mask
    moving_highpass = (moving - _apply_gaussian_blur(moving, HIGHPASS_SIGMA_PIXELS)) * valid_mask
    inner_product = (fixed_highpass * moving_highpass).sum()
    energy_product = fixed_highpass.square().sum() * moving_highpass.square().sum()
    return (inner_product + 1e-5) / (energy_product.sqrt() + 1e-5)


def _compute_tile_samples(fixed: Tensor, moving: Tensor, valid_mask: Tensor) -> Tensor:
    """Return the x gradient, y gradient and difference, of shape (3, TILE_PIXELS**2, tile_count).

    In each tile, whatever a change of brightness or of blur explains is projected out.
    """
    mean_image = F.pad((fixed + moving) / 2, (1,) * 4, "replicate")
    scharr_kernel = torch.tensor([[-3.0, 0, 3], [-10, 0, 10], [-3, 0, 3]]) / 32
    laplacian_kernel = torch.tensor([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]])
    kernels = torch.stack([scharr_kernel, scharr_kernel.T, laplacian_kernel])[:, None]
    gradient_x, gradient_y, laplacian = F.conv2d(mean_image, kernels).split(1, 1)
    squared_gradient = gradient_x * gradient_x + gradient_y * gradient_y
    nuisances = [torch.ones_like(gradient_x), fixed + moving, laplacian, squared_gradient]
    variables = [*nuisances, gradient_x, gradient_y, fixed - moving]
    planes = torch.cat(variables, 1) * valid_mask

    height = planes.shape[2] // TILE_PIXELS * TILE_PIXELS
    width = planes.shape[3] // TILE_PIXELS * TILE_PIXELS
    tiles = F.pixel_unshuffle(planes[..., :height, :width], TILE_PIXELS)
    tiles = tiles.reshape(len(variables), TILE_PIXELS**2, -1)
    for _ in nuisances:  # Gram-Schmidt: orthogonalize the other variables to the first
        nuisance = tiles[:1]
        tiles = tiles[1:]
        inner_products = (tiles * nuisance).sum(1, keepdim=True)
        squared_norm = nuisance.square().sum(1, keepdim=True).clamp(min=1e-9)
        tiles = tiles - nuisance * inner_products / squared_norm
    return tiles


def _fit_similarity(tiles: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Return the scale, rotation and two shifts (4,), in pixels, that explain the differences.

    `tiles` is the result of `_compute_tile_samples`, and `x` and `y` are those of `_warp_image`.
    """
    gradient_x, gradient_y, difference = tiles
    center_x = F.avg_pool2d(x[None, None], TILE_PIXELS).flatten()
    center_y = F.avg_pool2d(y[None, None], TILE_PIXELS).flatten()
    scale_derivative = gradient_x * center_x + gradient_y * center_y
    rotation_derivative = gradient_y * center_x - gradient_x * center_y
    jacobian = torch.stack([scale_derivative, rotation_derivative, gradient_x, gradient_y])

    squared_gradient = gradient_x * gradient_x + gradient_y * gradient_y
    contrast = squared_gradient.mean(0).clamp(min=1e-7)
    squared_difference = difference.square().mean(0).clamp(min=1e-12)
    # The library uses the median here, for which ONNX has no operator.
    geometric_mean = squared_difference.log().mean().exp()
    min_residual = TILE_PRECISION_PIXELS**2 * contrast + MIN_RESIDUAL_FRACTION * geometric_mean

    augmented_jacobian = torch.cat([jacobian, difference[None]]).flatten(1)
    damping = 1e-3 * torch.eye(PARAMETER_COUNT, PARAMETER_COUNT + 1)
    parameters = torch.zeros(PARAMETER_COUNT)
    for _ in range(REWEIGHTING_COUNT):  # a tile's weight is the inverse of its residual
        predicted_difference = (jacobian * parameters[:, None, None]).sum(0)
        residual = (difference - predicted_difference).square().mean(0)
        weighted_jacobian = (jacobian / (residual + min_residual)).flatten(1)
        normal_equations = weighted_jacobian @ augmented_jacobian.T + damping
        parameters = _solve_linear_system(normal_equations)
    return parameters


def _solve_linear_system(augmented_matrix: Tensor) -> Tensor:
    """Solve a (4, 5) system by Gauss-Jordan elimination, since ONNX has no linear solver."""
    identity = torch.eye(PARAMETER_COUNT)
    for index in range(PARAMETER_COUNT):
        pivot_row = augmented_matrix[index] / augmented_matrix[index, index]
        multipliers = augmented_matrix[:, index] - identity[index]
        augmented_matrix = augmented_matrix - multipliers[:, None] * pivot_row
    return augmented_matrix[:, PARAMETER_COUNT]


def _split_image_state(image_state: Tensor) -> tuple[Tensor, ...]:
    """Split `pictures` of `Gather` into the blend with the means, the minimum and the maximum."""
    return image_state.split([1 + len(TEMPERATURES), 1, 1])


def _split_cell_state(cell_state: Tensor) -> tuple[Tensor, ...]:
    """Split `masses` of `Gather` into its four quantities. The second has a channel a mean."""
    return cell_state.split([1, len(TEMPERATURES), 1, 1], 1)


def _compute_gate(
    decision_map: Tensor, frame_count: Tensor, best_score: Tensor, best_window_score: Tensor
) -> Tensor:
    """Return 1 for cells near an occlusion edge and 0 elsewhere, like `EdgeDetector`."""
    local_maximum = _dilate_map(decision_map, JUMP_RADIUS_CELLS)
    negated_local_minimum = _dilate_map(-decision_map, JUMP_RADIUS_CELLS)
    min_jump = (MIN_JUMP_FRACTION * frame_count).floor().clamp(min=1)
    is_jump = local_maximum + negated_local_minimum >= min_jump
    regret = _apply_box_filter(best_score, REGRET_RADIUS_CELLS) - best_window_score
    is_edge = is_jump & (regret > MIN_REGRET)
    near_edge_mask = _dilate_map(is_edge.float(), GATE_RADIUS_CELLS)
    return _apply_box_filter(near_edge_mask, 1)
