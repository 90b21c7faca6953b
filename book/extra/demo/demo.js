// The demo's controller: queue the user's selections of files, and fuse the stack after each.
"use strict";

/**
 * @typedef {object} Selection The files of one drop, one use of the file input, or the example.
 * @property {() => File[] | Promise<File[]>} getFiles Supplies the files. A retry calls it again.
 * @property {boolean} [isExample]
 */

/** @type {Frame[]} The user's current stack, which a single further file joins. Never the example. */
let currentFrames = [];
/** The status message that describes the last accepted selection. */
let currentSummary = "";
/** @type {Selection[]} The selections that are not finished. The first may be in progress. */
let pendingSelections = [];
let isProcessing = false;

/**
 * Test whether two frames of one size have identical pixels.
 * @param {Frame} first
 * @param {Frame} second
 * @returns {boolean}
 */
function haveEqualPixels(first, second) {
  const secondValues = second.imageData.data;
  return first.imageData.data.every((value, index) => value === secondValues[index]);
}

/**
 * Append a frame to a stack, unless the stack has one with the same file name and the same pixels.
 * A different frame with the same file name is appended under a numbered name.
 * @param {Frame[]} frames The stack, which is modified.
 * @param {Frame} frame
 * @throws {Error} If its size differs from that of the stack.
 */
function appendFrame(frames, frame) {
  const firstFrame = frames[0] ?? frame;
  if (frame.sizeLabel !== firstFrame.sizeLabel) {
    throw new Error(
      `${frame.name} is ${frame.sizeLabel}, but ${firstFrame.name} is ${firstFrame.sizeLabel}. ` +
        "All frames of a stack must have the same size.",
    );
  }
  const sameNameFrames = frames.filter(({ fileName }) => fileName === frame.fileName);
  if (sameNameFrames.some((other) => haveEqualPixels(frame, other))) {
    showError(`${frame.name} is already in the stack, so it was not added again.`);
    return;
  }
  const suffix = sameNameFrames.length > 0 ? ` (${sameNameFrames.length + 1})` : "";
  frames.push({ ...frame, name: frame.fileName + suffix });
}

/**
 * Decode files into a stack. Several files form a new stack, and a single file joins `currentFrames`.
 * @param {File[]} files
 * @param {ProgressCallback} reportProgress Awaited before each file.
 * @returns {Promise<Frame[]>} A new array, in the natural order of the file names. Frames with the
 *   same file name are in the order in which they were added.
 * @throws {Error} If there are no files or too many, if one cannot be decoded, or if sizes differ.
 */
async function buildStack(files, reportProgress) {
  if (files.length === 0) throw new Error("The selection contains no image files.");
  const frames = files.length > 1 ? [] : [...currentFrames];
  const frameCount = frames.length + files.length;
  if (frameCount > LIMITS.frameCount) {
    throw new Error(`This page accepts up to ${LIMITS.frameCount} frames, not ${frameCount}.`);
  }
  for (const file of files) {
    await reportProgress(`Reading ${file.name}…`);
    appendFrame(frames, await decodeFrame(file));
  }
  const collator = new Intl.Collator("en", { numeric: true });
  return frames.sort((first, second) => collator.compare(first.fileName, second.fileName));
}

/**
 * Format the status message for a stack that was accepted.
 * @param {Frame[]} frames At least one.
 * @returns {string}
 */
function formatSummary(frames) {
  const { name, sizeLabel, imageData } = frames[0];
  if (frames.length === 1) return `${name} is the first frame. Add at least one more.`;
  const workingSizeLabel = formatSize(imageData);
  const downsamplingNote = workingSizeLabel === sizeLabel ? "" : `, downsampled to ${workingSizeLabel}`;
  return `Fused ${frames.length} frames of ${sizeLabel}${downsamplingNote}.`;
}

/**
 * Add a selection to the stack, and display the result. After a failure, the previous result and
 * `currentFrames` are unchanged.
 * @param {Selection} selection The first of `pendingSelections`.
 * @returns {Promise<void>}
 * @throws {Error} If the files cannot be fused, or `resetDemo` cancels the selection meanwhile.
 */
async function processSelection(selection) {
  /** @returns {boolean} Whether `resetDemo` has removed the selection from the queue. */
  function isCancelled() {
    return pendingSelections[0] !== selection;
  }

  /** Abort the computation if the selection is cancelled. */
  function throwIfCancelled() {
    if (isCancelled()) throw new DOMException("The selection was cancelled.", "AbortError");
  }

  /** @type {ProgressCallback} */
  async function reportProgress(message) {
    if (!isCancelled()) await showStatus(message);
    throwIfCancelled();
  }

  const files = await selection.getFiles();
  const frames = await buildStack(files, reportProgress);
  const result = frames.length > 1 ? await fuseFrames(frames, reportProgress) : undefined;
  const assets = result && (await getAssets());
  throwIfCancelled();
  currentFrames = selection.isExample ? [] : frames;
  currentSummary = formatSummary(frames);
  if (result) {
    await showResult(frames, result, assets);
  } else {
    getDemoElement("result").hidden = true;
  }
}

/** Display how many selections are waiting behind the first. */
function showQueueLength() {
  const waitingCount = pendingSelections.length - 1;
  const subject = waitingCount === 1 ? "selection of files is" : "selections of files are";
  getDemoElement("queue").textContent = waitingCount > 0 ? `${waitingCount} more ${subject} queued.` : "";
}

/**
 * Process `pendingSelections` in order, unless that is already in progress. A selection that is
 * rejected is reported and removed. After a failed download, all selections stay in the queue.
 * @returns {Promise<void>}
 */
async function processQueue() {
  showQueueLength();
  if (isProcessing) return;
  isProcessing = true;
  clearErrors();
  getDemoElement("drop").setAttribute("aria-busy", true);
  while (pendingSelections.length > 0) {
    const [selection] = pendingSelections;
    const error = await processSelection(selection).catch((reason) => reason);
    if (pendingSelections[0] !== selection) continue; // It was cancelled.
    // When ONNX Runtime runs out of memory, it throws a number.
    if (error) showError(error.message ?? "The frames could not be fused. This device may have too little memory.");
    if (error instanceof DownloadError) {
      getDemoElement("retry").hidden = false;
      break;
    }
    pendingSelections.shift();
    showQueueLength();
  }
  showStatus(currentSummary);
  getDemoElement("drop").setAttribute("aria-busy", false);
  isProcessing = false;
}

/**
 * Queue a selection, and start processing if the demo is idle.
 * @param {Selection} selection
 */
function enqueueSelection(selection) {
  pendingSelections.push(selection);
  processQueue();
}

/**
 * Load the example stack.
 * @returns {Promise<File[]>} JPEG files named "frame 1", "frame 2" and so on.
 * @throws {DownloadError} If the assets cannot be downloaded.
 */
async function loadExampleFiles() {
  const assets = await getAssets();
  return assets.example.map((base64Text, frameIndex) => {
    const jpeg = decodeBase64(base64Text);
    return new File([jpeg], `frame ${frameIndex + 1}`, { type: "image/jpeg" });
  });
}

/** Cancel all pending selections, discard the current stack, and hide its result and any message. */
function resetDemo() {
  pendingSelections = [];
  currentFrames = [];
  currentSummary = "";
  getDemoElement("result").hidden = true;
  clearErrors();
  showQueueLength();
  showStatus("");
}

getDemoElement("choose").onclick = () => getDemoElement("files").click();
getDemoElement("files").onchange = ({ target }) => {
  const files = [...target.files];
  target.value = ""; // Otherwise choosing the same path again would raise no event.
  if (files.length > 0) enqueueSelection({ getFiles: () => files });
};
// The whole page accepts files. By default the browser would open a file and leave the page.
document.addEventListener("dragover", (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
});
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  const filesPromise = listDroppedFiles(event.dataTransfer);
  enqueueSelection({ getFiles: () => filesPromise });
});
getDemoElement("example").onclick = () => enqueueSelection({ getFiles: loadExampleFiles, isExample: true });
getDemoElement("retry").onclick = processQueue;
getDemoElement("clear").onclick = resetDemo;
