// List the files that the user selects, and decode them to frames.
"use strict";

/**
 * @typedef {object} Frame A decoded image file.
 * @property {string} name The file's name. In a stack, a repeated name has a suffix such as " (2)".
 * @property {string} fileName The file's name, without such a suffix.
 * @property {string} sizeLabel The file's upright dimensions in pixels, as "width×height".
 * @property {ImageData} imageData The upright pixels, downsampled to at most `LIMITS.workingPixels`.
 */

/** The extensions of files that every browser decodes. */
const BROWSER_FORMAT_PATTERN = /\.(jpe?g|png|webp)$/i;
/** The extensions of files that `mfif fuse` reads, but not every browser. */
const COMMAND_FORMAT_PATTERN = /\.(tiff?|hei[cf]|hif|dng|cr[23]|nef|arw|raf|orf|rw2|exr|jxl)$/i;

/**
 * List the image files of a directory, without those that are hidden or in subdirectories.
 * @param {FileSystemDirectoryEntry} directory
 * @returns {Promise<File[]>} The files that browsers decode. If there are none, those that only
 *   `mfif fuse` reads, so that `decodeFrame` can recommend the command.
 */
async function listImageFiles(directory) {
  const reader = directory.createReader();
  const entries = [];
  while (true) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (batch.length === 0) break;
    entries.push(...batch.filter((entry) => entry.isFile && !entry.name.startsWith(".")));
  }
  let imageEntries = entries.filter(({ name }) => BROWSER_FORMAT_PATTERN.test(name));
  if (imageEntries.length === 0) {
    imageEntries = entries.filter(({ name }) => COMMAND_FORMAT_PATTERN.test(name));
  }
  const files = [];
  for (const entry of imageEntries) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    files.push(file);
  }
  return files;
}

/**
 * List the files of a drop event.
 * @param {DataTransfer} dataTransfer The event's data, which is readable only until the first await.
 * @returns {Promise<File[]>} The dropped files, and the image files of each dropped directory.
 */
async function listDroppedFiles(dataTransfer) {
  const items = Array.from(dataTransfer.items, (item) => ({
    entry: item.webkitGetAsEntry(),
    file: item.getAsFile(),
  }));
  const files = [];
  for (const { entry, file } of items) {
    if (entry?.isDirectory) {
      const imageFiles = await listImageFiles(entry);
      files.push(...imageFiles);
    } else if (file) {
      files.push(file);
    }
  }
  return files;
}

/**
 * Read the dimensions of an image file without decoding its pixels.
 * @param {Blob} file
 * @returns {Promise<{width: number, height: number}>} Both are 0 if the file is not an image.
 */
async function readImageSize(file) {
  const image = new Image();
  image.src = URL.createObjectURL(file);
  await new Promise((resolve) => {
    image.onload = resolve;
    image.onerror = resolve;
  });
  URL.revokeObjectURL(image.src);
  return { width: image.naturalWidth, height: image.naturalHeight };
}

/**
 * Format the dimensions of an image for a message.
 * @param {{width: number, height: number}} size In pixels.
 * @returns {string} "width×height".
 */
function formatSize({ width, height }) {
  return `${width}×${height}`;
}

/**
 * Decode an image file, apply its EXIF orientation, and downsample it to the working size.
 * @param {File} file
 * @returns {Promise<Frame>}
 * @throws {Error} If the file is unsupported, corrupt or outside `LIMITS`. The message is for the user.
 */
async function decodeFrame(file) {
  const { name } = file;
  if (COMMAND_FORMAT_PATTERN.test(name)) {
    throw new Error(`This page cannot read files like ${name}. Use the command mfif fuse for them.`);
  }
  if (file.size > LIMITS.fileBytes) throw new Error(`${name} is larger than ${LIMITS.fileBytes / 1e6} MB.`);

  const decodingError = new Error(`${name} is not a valid JPEG, PNG or WebP image.`);
  const { blob, orientation } = await extractOrientation(file).catch((cause) => {
    throw new Error(`${name} could not be read. It may have been moved or deleted.`, { cause });
  });
  const size = await readImageSize(blob);
  if (size.width === 0) throw decodingError;
  const sizeLabel = formatSize(getUprightSize(size, orientation));
  const pixelCount = size.width * size.height;
  const scale = Math.min(Math.sqrt(LIMITS.workingPixels / pixelCount), 1);
  const width = Math.floor(size.width * scale);
  const height = Math.floor(size.height * scale);
  if (pixelCount > LIMITS.filePixels || Math.min(width, height) < LIMITS.minSidePixels) {
    throw new Error(
      `${name} is ${sizeLabel}. This page accepts images of up to ${LIMITS.filePixels / 1e6} ` +
        `megapixels, with at least ${LIMITS.minSidePixels} pixels on each side.`,
    );
  }

  const options = { resizeWidth: width, resizeHeight: height, resizeQuality: "high" };
  let bitmap;
  try {
    bitmap = await createImageBitmap(blob, options);
  } catch {
    throw decodingError;
  }
  const imageData = applyOrientation(bitmap, orientation);
  bitmap.close();
  return { name, fileName: name, sizeLabel, imageData };
}
