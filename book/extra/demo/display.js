// Display the demo's messages and results. The elements are in `book/demo.md`.
"use strict";

/**
 * Find one of the demo's elements.
 * @param {string} name Its id, without the prefix "demo-".
 * @returns {HTMLElement}
 */
function getDemoElement(name) {
  return document.getElementById(`demo-${name}`);
}

/**
 * Display a status message.
 * @param {string} message Plain text.
 * @returns {Promise<void>} Resolves in a later task, so that the browser can render the message.
 */
function showStatus(message) {
  getDemoElement("status").textContent = message;
  return new Promise((resolve) => setTimeout(resolve));
}

/**
 * Add a message to the list of errors, where later status messages do not replace it.
 * @param {string} message Plain text.
 */
function showError(message) {
  const paragraph = document.createElement("p");
  paragraph.textContent = message;
  getDemoElement("errors").append(paragraph);
}

/** Remove all error messages, and hide the retry button. */
function clearErrors() {
  getDemoElement("errors").replaceChildren();
  getDemoElement("retry").hidden = true;
}

/**
 * Resize a canvas, and copy pixels to it without scaling.
 * @param {HTMLCanvasElement} canvas
 * @param {ImageData} imageData
 * @param {{width: number, height: number}} [size] The canvas's size, to which the pixels are
 *   cropped. The default is the size of `imageData`.
 */
function drawImageData(canvas, imageData, { width, height } = imageData) {
  canvas.width = width;
  canvas.height = height;
  canvas.getContext("2d").putImageData(imageData, 0, 0);
}

/**
 * Interpret packed colors as an image.
 * @param {Uint32Array} colors One RGBA color a pixel, in row-major order. They are not copied.
 * @param {number} width The number of pixels in a row.
 * @returns {ImageData}
 */
function createColorImage(colors, width) {
  return new ImageData(new Uint8ClampedArray(colors.buffer), width);
}

/**
 * Display the index map in color, and its legend.
 * @param {Frame[]} frames The stack.
 * @param {IndexMap} indexMap
 * @param {{palette: string}} assets The result of `getAssets`.
 */
function showIndexMap(frames, indexMap, assets) {
  const palette = new Uint32Array(decodeBase64(assets.palette).buffer);
  const lastColorIndex = palette.length - 1;
  const lastFrameIndex = frames.length - 1;
  const colors = Uint32Array.from(indexMap.frameIndices, (frameIndex) => {
    const colorIndex = Math.floor((lastColorIndex * frameIndex) / lastFrameIndex);
    return palette[colorIndex];
  });
  const { width, height } = frames[0].imageData;
  const mapSize = { width: Math.ceil(width / 2), height: Math.ceil(height / 2) };
  drawImageData(getDemoElement("map"), createColorImage(colors, indexMap.width), mapSize);
  drawImageData(getDemoElement("key"), createColorImage(palette, palette.length));
  getDemoElement("first").textContent = frames[0].name;
  getDemoElement("last").textContent = frames.at(-1).name;
}

/**
 * Create a thumbnail button that selects a frame for comparison with the fused image.
 * @param {Frame} frame
 * @returns {HTMLButtonElement}
 */
function createFrameButton({ name, imageData }) {
  const thumbnail = document.createElement("canvas");
  drawImageData(thumbnail, imageData);
  const button = document.createElement("button");
  button.type = "button";
  button.append(thumbnail, name);
  button.onclick = () => {
    drawImageData(getDemoElement("before"), imageData);
    getDemoElement("before-name").textContent = `◀ ${name}`;
    for (const frameButton of getDemoElement("frames").children) {
      frameButton.setAttribute("aria-pressed", frameButton === button);
    }
  };
  return button;
}

/**
 * Display the fused image beside the reference frame, the index map, the download link and any
 * warning about local motion.
 * @param {Frame[]} frames The stack.
 * @param {FusionResult} result Its fusion.
 * @param {{palette: string}} assets The result of `getAssets`.
 * @returns {Promise<void>} Resolves once the download link is ready. All else is synchronous.
 */
async function showResult(frames, { image, indexMap, referenceIndex, hasLocalMotion }, assets) {
  showIndexMap(frames, indexMap, assets);
  const { width, height } = frames[0].imageData;
  const canvas = getDemoElement("fused");
  drawImageData(canvas, image, { width, height });

  const buttons = frames.map(createFrameButton);
  getDemoElement("frames").replaceChildren(...buttons);
  buttons[referenceIndex].click();
  getDemoElement("motion-warning").hidden = !hasLocalMotion;
  getDemoElement("result").hidden = false;

  const saveLink = getDemoElement("save");
  URL.revokeObjectURL(saveLink.href);
  const pngBlob = await new Promise((resolve) => canvas.toBlob(resolve));
  saveLink.href = URL.createObjectURL(pngBlob);
}
