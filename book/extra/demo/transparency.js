// Fuse frames that have transparency, by the rules of `mfif_core/fusion/buffer.py`. The graphs
// process only colors, so the alpha channel is handled here.
"use strict";

/**
 * @typedef {object} TranslucentImage
 * @property {Tensor} planes Its first three planes of shape (H, W) are the colors.
 * @property {Uint8ClampedArray} alpha One value for each pixel, in row-major order.
 */

const OPAQUE_ALPHA = 255;
/** A fully transparent pixel is filled from a window of this radius, as in `fusion.dtmstack`. */
const FILL_RADIUS_PIXELS = 8;

/**
 * Test whether an image has no transparency.
 * @param {ImageData} imageData
 * @returns {boolean}
 */
function isImageOpaque({ data }) {
  for (let offset = 3; offset < data.length; offset += 4) {
    if (data[offset] < OPAQUE_ALPHA) return false;
  }
  return true;
}

/**
 * Compute the summed-area table of one channel.
 * @param {{width: number, height: number}} size The image's size in pixels.
 * @param {(pixelIndex: number) => number} getValue Returns an integer from 0 to 255.
 * @returns {(x: number, y: number) => number} A function that returns the sum of the values within
 *   `FILL_RADIUS_PIXELS` of a pixel.
 */
function buildWindowSum({ width, height }, getValue) {
  const stride = width + 1;
  const table = new Uint32Array(stride * (height + 1));
  for (let y = 0; y < height; y++) {
    let rowSum = 0;
    for (let x = 0; x < width; x++) {
      rowSum += getValue(y * width + x);
      table[(y + 1) * stride + x + 1] = table[y * stride + x + 1] + rowSum;
    }
  }
  return (x, y) => {
    const left = Math.max(x - FILL_RADIUS_PIXELS, 0);
    const right = Math.min(x + FILL_RADIUS_PIXELS + 1, width);
    const top = Math.max(y - FILL_RADIUS_PIXELS, 0) * stride;
    const bottom = Math.min(y + FILL_RADIUS_PIXELS + 1, height) * stride;
    return table[bottom + right] - table[bottom + left] - table[top + right] + table[top + left];
  };
}

/**
 * Give each fully transparent pixel the mean color of the visible pixels around it. A canvas stores
 * such pixels as black, and the network would score their boundary as sharp detail.
 * @param {ImageData} imageData
 * @returns {Uint8Array} A copy of the RGBA values, with the same alpha.
 */
function fillTransparentPixels(imageData) {
  const { data, width } = imageData;
  const filled = new Uint8Array(data);
  const countVisiblePixels = buildWindowSum(imageData, (index) => Math.sign(data[4 * index + 3]));
  for (const channel of [0, 1, 2]) {
    const sumColors = buildWindowSum(imageData, (index) => data[4 * index + channel]);
    for (let index = 0; 4 * index < data.length; index++) {
      if (data[4 * index + 3] > 0) continue;
      const x = index % width;
      const y = Math.floor(index / width);
      filled[4 * index + channel] = sumColors(x, y) / Math.max(countVisiblePixels(x, y), 1);
    }
  }
  return filled;
}

/**
 * Copy an image's alpha channel to three planes, so that the graph `place` can warp it.
 * @param {Runtime} runtime
 * @param {ImageData} imageData
 * @returns {Tensor} Of shape (1, 3, height, width).
 */
function createAlphaPlanes(runtime, { data, width, height }) {
  const pixelCount = width * height;
  const values = new Float32Array(3 * pixelCount).map((_, index) => data[4 * (index % pixelCount) + 3]);
  return new runtime.ort.Tensor(values, [1, 3, height, width]);
}

/**
 * Find the cell of 2x2 pixels that contains a pixel.
 * @param {number} pixelIndex In row-major order.
 * @param {number} width The number of pixels in a row, which is even.
 * @returns {number} The cell's index in row-major order.
 */
function getCellIndex(pixelIndex, width) {
  const cellRow = Math.floor(pixelIndex / (2 * width));
  const cellColumn = Math.floor((pixelIndex % width) / 2);
  return (cellRow * width) / 2 + cellColumn;
}

/**
 * Create an alpha channel that is opaque wherever an aligned frame has data.
 * @param {Tensor} validCells 1 for each cell that the frame covers, and otherwise 0.
 * @returns {Uint8ClampedArray} One value for each pixel.
 */
function createCoverageAlpha(validCells) {
  const width = 2 * getTensorSize(validCells).width;
  const { data } = validCells;
  const alpha = new Uint8ClampedArray(4 * validCells.size);
  return alpha.map((_, index) => OPAQUE_ALPHA * data[getCellIndex(index, width)]);
}

/**
 * Mark each cell that has a fully transparent pixel as invalid.
 * @param {Runtime} runtime
 * @param {Tensor} validCells 1 for each cell that a frame covers, and otherwise 0.
 * @param {Uint8ClampedArray} alpha The frame's aligned alpha channel.
 * @returns {Tensor} A modified copy of `validCells`.
 */
function excludeTransparentCells(runtime, validCells, alpha) {
  const width = 2 * getTensorSize(validCells).width;
  const values = validCells.data.slice();
  alpha.forEach((value, index) => {
    if (value === 0) values[getCellIndex(index, width)] = 0;
  });
  return new runtime.ort.Tensor(values, validCells.dims);
}

/**
 * Undo the mixing of each pixel that is not opaque in both a new frame and the blend, and select
 * one of the two instead. An opaque pixel replaces a fully transparent one; otherwise the one
 * with the larger weight is used.
 * @param {TranslucentImage} blend The colors after the frame was mixed in, and the alpha before
 *   that. Both are modified.
 * @param {Tensor} previousPlanes The blend's colors before the frame was mixed in.
 * @param {TranslucentImage} frame The aligned frame.
 * @param {Uint8Array} isDominant 1 for each cell in which the frame outweighs all earlier ones together.
 */
function selectTranslucentPixels(blend, previousPlanes, frame, isDominant) {
  const { width } = getTensorSize(frame.planes);
  const pixelCount = blend.alpha.length;
  const blendColors = blend.planes.data;
  frame.alpha.forEach((frameAlpha, index) => {
    const blendAlpha = blend.alpha[index];
    if (Math.min(frameAlpha, blendAlpha) === OPAQUE_ALPHA) return;
    const fillsTransparency = frameAlpha === OPAQUE_ALPHA && blendAlpha === 0;
    const isSelected = fillsTransparency || (frameAlpha > 0 && isDominant[getCellIndex(index, width)]);
    const colors = isSelected ? frame.planes.data : previousPlanes.data;
    for (let offset = index; offset < 3 * pixelCount; offset += pixelCount) {
      blendColors[offset] = colors[offset];
    }
    if (isSelected) blend.alpha[index] = frameAlpha;
  });
}

/**
 * Copy the pixels that are not opaque from the blend to the repainted image, with their alpha.
 * @param {ImageData} image The opaque output of the graph `finish`, which is modified.
 * @param {TranslucentImage} blend
 */
function restoreTranslucentPixels({ data }, { planes, alpha }) {
  const colors = planes.data;
  alpha.forEach((value, index) => {
    if (value === OPAQUE_ALPHA) return;
    for (let channel = 0; channel < 3; channel++) {
      data[4 * index + channel] = colors[channel * alpha.length + index];
    }
    data[4 * index + 3] = value;
  });
}
