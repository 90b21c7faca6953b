// Fuse a stack of frames. The computation is in ONNX graphs, and this file passes tensors between
// them. `mfif_experiments/training/browser.py` documents the graphs' inputs and outputs.
"use strict";

/**
 * @typedef {object} IndexMap The index of the sharpest frame in each cell of 2x2 pixels.
 * @property {Uint8Array} frameIndices In row-major order.
 * @property {number} width The number of cells in a row, including the padding.
 *
 * @typedef {object} FusionResult
 * @property {ImageData} image The fused image, padded on the right and below to whole blocks.
 * @property {IndexMap} indexMap
 * @property {number} referenceIndex The index of the frame to which the others were aligned.
 * @property {boolean} hasLocalMotion Whether `detectLocalMotion` is true for two adjacent frames.
 */

/** The state of the graph `gather` has this many images, and this many per-cell maps. */
const STATE_IMAGE_COUNT = 5;
const STATE_MAP_COUNT = 5;
/** The index of the running minimum among those images. The blend and the means precede it. */
const MINIMUM_IMAGE_INDEX = 3;
/** A log weight whose exponential is 0 in float32. */
const EMPTY_LOG_WEIGHT = -1e3;

/**
 * Create the state of `gather` before any frame. All weights are 0, so the first frame that is
 * valid in a cell replaces it there.
 * @param {Runtime} runtime
 * @param {Tensor} alignedFrame The initial value of the blend and the means, of shape (1, 3, H, W).
 * @param {Tensor} validCells Any tensor of shape (1, 1, H / 2, W / 2).
 * @returns {{pictures: Tensor, masses: Tensor}} The inputs of `gather` with those names.
 */
function createBlendState(runtime, alignedFrame, validCells) {
  const images = new Float32Array(STATE_IMAGE_COUNT * alignedFrame.size);
  for (let imageIndex = 0; imageIndex < MINIMUM_IMAGE_INDEX; imageIndex++) {
    images.set(alignedFrame.data, imageIndex * alignedFrame.size);
  }
  const minimumOffset = MINIMUM_IMAGE_INDEX * alignedFrame.size;
  images.fill(255, minimumOffset, minimumOffset + alignedFrame.size);
  const maps = new Float32Array(STATE_MAP_COUNT * validCells.size);
  maps.fill(EMPTY_LOG_WEIGHT, validCells.size); // Every map but the first is logarithmic.
  return {
    pictures: new runtime.ort.Tensor(images, [STATE_IMAGE_COUNT, ...alignedFrame.dims.slice(1)]),
    masses: new runtime.ort.Tensor(maps, [1, STATE_MAP_COUNT, ...validCells.dims.slice(2)]),
  };
}

/** The running result of a fusion, whose memory does not grow with the number of frames. */
class FusionAccumulator {
  #runtime;
  /** The inputs of `merge` that describe the sharpest frames so far. */
  #bestScores;
  /** The inputs of `gather` and `finish` that hold the blend and its statistics. */
  #blendState;
  /** @type {Uint8ClampedArray | undefined} The blend's alpha channel, once a frame has had one. */
  #alpha;
  /** @type {IndexMap} Undefined before the first frame. */
  indexMap;

  /** @param {Runtime} runtime */
  constructor(runtime) {
    this.#runtime = runtime;
  }

  /**
   * Score an aligned frame, and blend it into the result.
   * @param {number} frameIndex Its index in the stack.
   * @param {object} aligned The result of `applyAlignment`.
   * @returns {Promise<void>}
   */
  async addFrame(frameIndex, { grey, rgb, frame, seen, alpha }) {
    const { graphs } = this.#runtime;
    const scores = await graphs.score({ grey, rgb });
    if (!this.indexMap) {
      this.#bestScores = { best: scores.new, best_context: scores.new_context };
      this.#blendState = createBlendState(this.#runtime, frame, seen);
      this.#alpha = alpha?.slice();
      const frameIndices = new Uint8Array(seen.size).fill(frameIndex);
      this.indexMap = { frameIndices, width: getTensorSize(seen).width };
    }
    const merged = await graphs.merge({ ...this.#bestScores, ...scores, seen });
    this.#bestScores = { best: merged.next_best, best_context: merged.next_context };
    const { logit } = merged;
    const blended = await graphs.gather({ ...this.#blendState, frame, new: scores.new, logit, seen });
    const previousState = this.#blendState;
    this.#blendState = { pictures: blended.next_pictures, masses: blended.next_masses };
    const { frameIndices } = this.indexMap;
    logit.data.forEach((value, cellIndex) => {
      if (value > 0) frameIndices[cellIndex] = frameIndex;
    });
    if (alpha || this.#alpha) {
      this.#alpha ??= new Uint8ClampedArray(frame.size / 3).fill(OPAQUE_ALPHA);
      const blend = { planes: blended.next_pictures, alpha: this.#alpha };
      const source = { planes: frame, alpha: alpha ?? createCoverageAlpha(seen) };
      const totalWeights = previousState.masses.data; // The first map is the total weight.
      const isDominant = Uint8Array.from(logit.data, (value, index) => Math.exp(value) > totalWeights[index]);
      selectTranslucentPixels(blend, previousState.pictures, source, isDominant);
    }
  }

  /**
   * Repaint the occlusion edges of the blend.
   * @param {number} frameCount The number of frames that were added.
   * @returns {Promise<ImageData>} The fused image, padded to whole blocks.
   */
  async repaintEdges(frameCount) {
    const cellShape = this.#bestScores.best.dims;
    const decisions = createTensor(this.#runtime, this.indexMap.frameIndices, cellShape);
    const count = createTensor(this.#runtime, [frameCount], [1]);
    const { rgba } = await this.#runtime.graphs.finish({ ...this.#blendState, decisions, count });
    const width = rgba.dims[1];
    const image = new ImageData(new Uint8ClampedArray(rgba.data), width);
    if (this.#alpha) restoreTranslucentPixels(image, { planes: this.#blendState.pictures, alpha: this.#alpha });
    return image;
  }
}

/**
 * Align and fuse a stack.
 * @param {Frame[]} frames At least two frames of one size, in the order of their focus distances.
 * @param {ProgressCallback} reportProgress Awaited before each long step.
 * @returns {Promise<FusionResult>}
 * @throws {DownloadError} If the runtime cannot be loaded.
 * @throws {Error} If a frame cannot be aligned.
 */
async function fuseFrames(frames, reportProgress) {
  const runtime = await getRuntime(reportProgress);
  const order = await computeProcessingOrder(runtime, frames);
  const referenceIndex = order[0];
  const accumulator = new FusionAccumulator(runtime);
  let referenceFrame;
  let previousFrame;
  let hasLocalMotion = false;
  for (const [completedCount, frameIndex] of order.entries()) {
    await reportProgress(`Aligning and fusing frame ${completedCount + 1} of ${frames.length}…`);
    const frame = await prepareFrame(runtime, frames, frameIndex);
    const referenceDistance = Math.abs(frameIndex - referenceIndex);
    if (referenceDistance === 0) {
      referenceFrame = frame;
    } else {
      const neighbor = referenceDistance === 1 ? referenceFrame : previousFrame;
      const transform = await registerFrame(runtime, neighbor, frame);
      hasLocalMotion ||= await detectLocalMotion(runtime, neighbor, frame, transform);
    }
    previousFrame = frame;
    const aligned = await applyAlignment(runtime, frame, referenceDistance);
    await accumulator.addFrame(frameIndex, aligned);
  }
  await reportProgress("Correcting the edges between near and far objects…");
  const image = await accumulator.repaintEdges(frames.length);
  return { image, indexMap: accumulator.indexMap, referenceIndex, hasLocalMotion };
}
