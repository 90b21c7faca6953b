// Register frames to one another, and detect motion that a global transform cannot correct.
// `mfif_experiments/training/browser.py` documents the graphs' inputs and outputs.
"use strict";

/**
 * @typedef {number[]} Transform A 2x3 matrix in row-major order, on coordinates whose origin is the
 *   image's center and whose unit is half its width.
 *
 * @typedef {object} Tensor An `ort.Tensor`.
 *
 * @typedef {object} PreparedFrame
 * @property {number} frameIndex Its index in the stack.
 * @property {string} name Its file's name.
 * @property {{width: number, height: number}} size Its working size in pixels.
 * @property {Tensor} planes RGB of shape (1, 3, height, width).
 * @property {Tensor | undefined} alphaPlanes Three copies of its alpha channel, unless it is opaque.
 * @property {Tensor[]} pyramid Grayscale levels, from the coarsest to the finest.
 * @property {number} gradientEnergy A measure of its sharpness.
 * @property {Transform} transform From the reference frame to this one.
 * @property {number} gain The factor that gives it the exposure of the reference frame.
 */

const IDENTITY_TRANSFORM = [1, 0, 0, 0, 1, 0];

/** Levels are halved until their long side is at most this, as in `mfif_stack.alignment.pyramid`. */
const COARSEST_SIDE_PIXELS = 100;
/** No level is halved to a shorter side than this, as in the same module. */
const MIN_LEVEL_SIDE_PIXELS = 24;
/** Levels with a longer side than this are not used for registration. */
const FINEST_SIDE_PIXELS = 800;
/** The maximum number of Gauss-Newton steps on the coarsest level, and on each other level. */
const COARSEST_STEP_COUNT = 15;
const STEP_COUNT = 4;
/** A level has converged when a step moves no corner by more than this many of its pixels. */
const CONVERGED_STEP_PIXELS = 0.05;
/** Two frames must correlate better than this on some level, as in `mfif_stack.alignment.registration`. */
const MIN_CORRELATION = 0.5;
/** The error of one registration. A frame that moved less than its accumulated error is not resampled. */
const REGISTRATION_ERROR_PIXELS = 0.3;
/** A gain that differs from 1 by no more than this is not applied. */
const GAIN_TOLERANCE = 0.02;
/**
 * Two frames have local motion if more than this fraction of the textured tiles of some level moved
 * by themselves. Defocus alone reached 0.03 in rendered scenes and 0.10 in real tripod stacks.
 */
const MAX_LOCAL_MOTION_FRACTION = 0.14;

/**
 * Create a float32 tensor.
 * @param {Runtime} runtime
 * @param {ArrayLike<number>} values In row-major order. They are copied.
 * @param {number[]} shape
 * @returns {Tensor}
 */
function createTensor(runtime, values, shape) {
  return new runtime.ort.Tensor(Float32Array.from(values), shape);
}

/**
 * Get the spatial dimensions of a tensor.
 * @param {Tensor} tensor Of shape (batch, channels, height, width).
 * @returns {{width: number, height: number}}
 */
function getTensorSize(tensor) {
  const [height, width] = tensor.dims.slice(2);
  return { width, height };
}

/**
 * Compose two transforms.
 * @param {Transform} first
 * @param {Transform} second
 * @returns {Transform} The transform that applies `first` and then `second`.
 */
function composeTransforms(first, second) {
  const composed = [];
  for (const row of [second.slice(0, 3), second.slice(3)]) {
    composed.push(row[0] * first[0] + row[1] * first[3]);
    composed.push(row[0] * first[1] + row[1] * first[4]);
    composed.push(row[0] * first[2] + row[1] * first[5] + row[2]);
  }
  return composed;
}

/**
 * Measure how much two transforms differ.
 * @param {Transform} first
 * @param {Transform} second
 * @param {{width: number, height: number}} size The image's size in pixels.
 * @returns {number} The largest distance in pixels between their images of one of its corners.
 */
function computeCornerDistance(first, second, { width, height }) {
  const difference = first.map((value, index) => value - second[index]);
  const distances = [];
  for (const x of [1, -1]) {
    for (const y of [height / width, -height / width]) {
      const offsetX = difference[0] * x + difference[1] * y + difference[2];
      const offsetY = difference[3] * x + difference[4] * y + difference[5];
      distances.push(Math.hypot(offsetX, offsetY));
    }
  }
  return (width / 2) * Math.max(...distances);
}

/**
 * Build the pyramid on which a frame is registered.
 * @param {Runtime} runtime
 * @param {Tensor} grayscale Of shape (1, 1, height, width).
 * @returns {Promise<Tensor[]>} At least one level, from the coarsest to the finest.
 */
async function buildPyramid(runtime, grayscale) {
  const finerLevels = [];
  let level = grayscale;
  while (true) {
    const { width, height } = getTensorSize(level);
    const longSide = Math.max(width, height);
    const shortSide = Math.min(width, height);
    const isCoarsest = longSide <= COARSEST_SIDE_PIXELS || shortSide < 2 * MIN_LEVEL_SIDE_PIXELS;
    if (isCoarsest) return [level, ...finerLevels];
    if (longSide <= FINEST_SIDE_PIXELS) finerLevels.unshift(level);
    const outputs = await runtime.graphs.halve({ grey: level });
    level = outputs.half;
  }
}

/**
 * Convert one frame of a stack to tensors.
 * @param {Runtime} runtime
 * @param {Frame[]} frames The stack.
 * @param {number} frameIndex
 * @returns {Promise<PreparedFrame>} The frame, with the identity transform and a gain of 1.
 */
async function prepareFrame(runtime, frames, frameIndex) {
  const { name, imageData } = frames[frameIndex];
  const { width, height } = imageData;
  const isOpaque = isImageOpaque(imageData);
  const bytes = isOpaque ? new Uint8Array(imageData.data.buffer) : fillTransparentPixels(imageData);
  const rgba = new runtime.ort.Tensor("uint8", bytes, [height, width, 4]);
  const outputs = await runtime.graphs.unpack({ frame: rgba });
  const pyramid = await buildPyramid(runtime, outputs.grey);
  return {
    frameIndex,
    name,
    size: { width, height },
    planes: outputs.planes,
    alphaPlanes: isOpaque ? undefined : createAlphaPlanes(runtime, imageData),
    pyramid,
    gradientEnergy: outputs.detail.data[0],
    transform: IDENTITY_TRANSFORM,
    gain: 1,
  };
}

/**
 * Estimate the transform between two frames on one pyramid level.
 * @param {Runtime} runtime
 * @param {Tensor} fixed A level of one frame.
 * @param {Tensor} moving The same level of the other frame.
 * @param {Transform} initialTransform
 * @param {number} maxStepCount The maximum number of Gauss-Newton steps, at least 1.
 * @returns {Promise<{transform: Transform, correlation: number, gain: number}>} The last step's results.
 */
async function registerLevel(runtime, fixed, moving, initialTransform, maxStepCount) {
  let transform = initialTransform;
  let outputs;
  for (let stepIndex = 0; stepIndex < maxStepCount; stepIndex++) {
    const motion = createTensor(runtime, transform, [2, 3]);
    outputs = await runtime.graphs.register({ fixed, moving, motion });
    const refinedTransform = [...outputs.better.data];
    const stepPixels = computeCornerDistance(transform, refinedTransform, getTensorSize(fixed));
    transform = refinedTransform;
    if (stepPixels <= CONVERGED_STEP_PIXELS || Number.isNaN(stepPixels)) break;
  }
  return { transform, correlation: outputs.match.data[0], gain: outputs.gain.data[0] };
}

/**
 * Register a frame to its neighbor from coarse to fine, and set its `transform` and `gain`.
 * @param {Runtime} runtime
 * @param {PreparedFrame} neighbor The adjacent frame, which is already registered to the reference.
 * @param {PreparedFrame} frame The frame to modify.
 * @returns {Promise<Transform>} The transform from `neighbor` to `frame`.
 * @throws {Error} If the frames do not correlate, or a corner moves by half the width or more.
 */
async function registerFrame(runtime, neighbor, frame) {
  let estimate = { transform: IDENTITY_TRANSFORM };
  let maxCorrelation = 0;
  for (const [levelIndex, fixed] of neighbor.pyramid.entries()) {
    const moving = frame.pyramid[levelIndex];
    const maxStepCount = levelIndex === 0 ? COARSEST_STEP_COUNT : STEP_COUNT;
    estimate = await registerLevel(runtime, fixed, moving, estimate.transform, maxStepCount);
    maxCorrelation = Math.max(maxCorrelation, estimate.correlation);
  }
  const displacement = computeCornerDistance(estimate.transform, IDENTITY_TRANSFORM, frame.size);
  const isRegistered = maxCorrelation > MIN_CORRELATION && displacement < frame.size.width / 2;
  if (!isRegistered) {
    throw new Error(
      `${frame.name} cannot be aligned with ${neighbor.name}. Either it shows a different scene, ` +
        "or the camera moved too far. The command mfif fuse can correct larger movements.",
    );
  }
  frame.transform = composeTransforms(neighbor.transform, estimate.transform);
  frame.gain = neighbor.gain * estimate.gain;
  return estimate.transform;
}

/**
 * Test whether parts of the scene moved differently between two frames, through parallax or because
 * the subject moved. Each level is tested, since a level detects shifts of only a few of its pixels.
 * @param {Runtime} runtime
 * @param {PreparedFrame} neighbor
 * @param {PreparedFrame} frame
 * @param {Transform} relativeTransform From `neighbor` to `frame`.
 * @returns {Promise<boolean>}
 */
async function detectLocalMotion(runtime, neighbor, frame, relativeTransform) {
  const transform = createTensor(runtime, relativeTransform, [2, 3]);
  for (const [levelIndex, fixed] of neighbor.pyramid.entries()) {
    const moving = frame.pyramid[levelIndex];
    const { fraction } = await runtime.graphs.parallax({ fixed, moving, transform });
    if (fraction.data[0] > MAX_LOCAL_MOTION_FRACTION) return true;
  }
  return false;
}

/**
 * Choose the reference frame and the order of processing, as the library's `fuse` does.
 * @param {Runtime} runtime
 * @param {Frame[]} frames At least two.
 * @returns {Promise<number[]>} The frame indices outward from the reference, one half of the stack
 *   after the other. The reference is the middle frame, or the sharper of the middle two.
 */
async function computeProcessingOrder(runtime, frames) {
  const indices = [...frames.keys()];
  const lowerIndex = Math.floor(frames.length / 2) - 1;
  const upperIndex = Math.ceil(frames.length / 2);
  const middle = indices.slice(lowerIndex + 1, upperIndex); // empty if the frame count is even
  const lowerHalf = indices.slice(0, lowerIndex + 1).reverse();
  const upperHalf = indices.slice(upperIndex);
  const { gradientEnergy: upperEnergy } = await prepareFrame(runtime, frames, upperIndex);
  const { gradientEnergy: lowerEnergy } = await prepareFrame(runtime, frames, lowerIndex);
  if (upperEnergy > lowerEnergy) return [...middle, ...upperHalf, ...lowerHalf];
  return [...middle, ...lowerHalf, ...upperHalf];
}

/**
 * Apply a frame's transform and gain, each only if it is significant.
 * @param {Runtime} runtime
 * @param {PreparedFrame} frame
 * @param {number} referenceDistance The number of registrations between it and the reference.
 * @returns {Promise<{grey: Tensor, rgb: Tensor, frame: Tensor, seen: Tensor, alpha?: Uint8ClampedArray}>}
 *   The outputs of `place`. For a frame with transparency, `alpha` is its aligned and padded alpha
 *   channel, and `seen` also excludes each cell that has a fully transparent pixel.
 */
async function applyAlignment(runtime, frame, referenceDistance) {
  const errorPixels = REGISTRATION_ERROR_PIXELS * Math.sqrt(referenceDistance);
  const displacement = computeCornerDistance(frame.transform, IDENTITY_TRANSFORM, frame.size);
  const transform = displacement > errorPixels ? frame.transform : IDENTITY_TRANSFORM;
  const gain = Math.abs(frame.gain - 1) > GAIN_TOLERANCE ? frame.gain : 1;

  /** Warp three planes, and multiply them by `factor`. */
  function warpPlanes(planes, factor) {
    const motion = createTensor(runtime, transform, [2, 3]);
    return runtime.graphs.place({ planes, motion, gain: createTensor(runtime, [factor], [1]) });
  }

  const aligned = await warpPlanes(frame.planes, gain);
  if (!frame.alphaPlanes) return aligned;
  const { frame: alphaPlanes } = await warpPlanes(frame.alphaPlanes, 1);
  const alpha = createCoverageAlpha(aligned.seen).map((value, index) => value && alphaPlanes.data[index]);
  return { ...aligned, seen: excludeTransparentCells(runtime, aligned.seen, alpha), alpha };
}
