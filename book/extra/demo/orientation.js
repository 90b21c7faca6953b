// Apply the EXIF orientation of PNG and WebP files. Every browser applies a JPEG's, but for these
// formats it depends on the browser and on where the file stores its tags. So the tags are removed
// before the browser decodes the file, and the orientation is applied here.
"use strict";

/**
 * @typedef {object} Chunk A part of a PNG or WebP file.
 * @property {string} type Its four-character code.
 * @property {number} start The offset of its header in the file.
 * @property {number} end The offset of the next chunk.
 * @property {Uint8Array} content A view of its data.
 */

/** For each EXIF orientation, the canvas transform [a, b, c, d] that makes an image upright. */
const UPRIGHT_TRANSFORMS = {
  1: [1, 0, 0, 1],
  2: [-1, 0, 0, 1],
  3: [-1, 0, 0, -1],
  4: [1, 0, 0, -1],
  5: [0, 1, 1, 0],
  6: [0, 1, -1, 0],
  7: [0, -1, -1, 0],
  8: [0, -1, 1, 0],
};
const DEFAULT_ORIENTATION = 1;
const EXIF_ORIENTATION_TAG = 0x0112;
/** The size of an entry of an EXIF directory, and the offset of its value. */
const EXIF_ENTRY_BYTES = 12;
const EXIF_VALUE_OFFSET = 8;
/** Some programs put this before the TIFF header of an EXIF block. */
const EXIF_PREFIX = "Exif\0\0";
/** The keyword of the PNG text chunk in which ImageMagick and ExifTool store an EXIF block. */
const PNG_EXIF_KEYWORD = "Raw profile type exif\0";

/** The layout of each container: the offsets are in a chunk's header, and all sizes are in bytes. */
const CHUNK_HEADER_BYTES = 8;
const PNG_LAYOUT = { headerBytes: 8, typeOffset: 4, lengthOffset: 0, checksumBytes: 4, alignment: 1 };
const WEBP_LAYOUT = { headerBytes: 12, typeOffset: 0, lengthOffset: 4, checksumBytes: 0, alignment: 2 };

/**
 * Test whether bytes contain a string.
 * @param {Uint8Array} bytes
 * @param {string} text One character for each byte.
 * @param {number} [offset] The offset at which it must start.
 * @returns {boolean}
 */
function matchesText(bytes, text, offset = 0) {
  return [...text].every((character, index) => bytes[offset + index] === character.charCodeAt(0));
}

/**
 * Iterate over the chunks of a file, up to any that is truncated.
 * @param {Uint8Array} bytes The whole file.
 * @param {object} layout `PNG_LAYOUT` or `WEBP_LAYOUT`.
 * @yields {Chunk}
 */
function* iterateChunks(bytes, layout) {
  const view = new DataView(bytes.buffer);
  const isLittleEndian = layout === WEBP_LAYOUT;
  let start = layout.headerBytes;
  while (start + CHUNK_HEADER_BYTES <= bytes.length) {
    const typeStart = start + layout.typeOffset;
    const type = String.fromCharCode(...bytes.subarray(typeStart, typeStart + 4));
    const length = view.getUint32(start + layout.lengthOffset, isLittleEndian);
    const contentStart = start + CHUNK_HEADER_BYTES;
    if (contentStart + length > bytes.length) return;
    const end = contentStart + length + (length % layout.alignment) + layout.checksumBytes;
    yield { type, start, end, content: bytes.subarray(contentStart, contentStart + length) };
    start = end;
  }
}

/**
 * Read the orientation from an EXIF block.
 * @param {Uint8Array} block
 * @returns {number} From 1 to 8. It is the default if the tag is missing or the block is malformed.
 */
function readExifOrientation(block) {
  const tiff = block.slice(matchesText(block, EXIF_PREFIX) ? EXIF_PREFIX.length : 0);
  const view = new DataView(tiff.buffer);
  const isLittleEndian = matchesText(tiff, "II");
  try {
    const directoryOffset = view.getUint32(4, isLittleEndian);
    const entryCount = view.getUint16(directoryOffset, isLittleEndian);
    for (let entryIndex = 0; entryIndex < entryCount; entryIndex++) {
      const entryOffset = directoryOffset + 2 + entryIndex * EXIF_ENTRY_BYTES;
      if (view.getUint16(entryOffset, isLittleEndian) !== EXIF_ORIENTATION_TAG) continue;
      const orientation = view.getUint16(entryOffset + EXIF_VALUE_OFFSET, isLittleEndian);
      if (orientation in UPRIGHT_TRANSFORMS) return orientation;
    }
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
  }
  return DEFAULT_ORIENTATION;
}

/**
 * Decode the EXIF block of a PNG text chunk, whose lines are empty, a name, a length and hex digits.
 * @param {Chunk} chunk Of type tEXt or zTXt, with the keyword `PNG_EXIF_KEYWORD`.
 * @returns {Promise<Uint8Array>} The block, which is empty if the chunk is malformed.
 */
async function decodeExifText({ type, content }) {
  const isCompressed = type === "zTXt";
  // In a zTXt chunk, one byte for the compression method follows the keyword.
  const textOffset = PNG_EXIF_KEYWORD.length + (isCompressed ? 1 : 0);
  let stream = new Blob([content.subarray(textOffset)]).stream();
  if (isCompressed) stream = stream.pipeThrough(new DecompressionStream("deflate"));
  const text = await new Response(stream).text().catch(() => "");
  const digitPairs = text.split("\n").slice(3).join("").match(/../g) ?? [];
  return Uint8Array.from(digitPairs, (pair) => parseInt(pair, 16));
}

/**
 * Separate a PNG file from its orientation.
 * @param {Uint8Array} bytes The whole file.
 * @returns {Promise<{blob: Blob, orientation: number}>} The file without EXIF, and the orientation.
 */
async function extractPngOrientation(bytes) {
  const chunks = [...iterateChunks(bytes, PNG_LAYOUT)];
  const exifChunk = chunks.find(({ type }) => type === "eXIf");
  const textChunk = chunks.find(
    ({ type, content }) => ["tEXt", "zTXt"].includes(type) && matchesText(content, PNG_EXIF_KEYWORD),
  );
  const chunk = exifChunk ?? textChunk;
  if (!chunk) return { blob: new Blob([bytes]), orientation: DEFAULT_ORIENTATION };
  const block = exifChunk ? chunk.content : await decodeExifText(chunk);
  const blob = new Blob([bytes.subarray(0, chunk.start), bytes.subarray(chunk.end)]);
  return { blob, orientation: readExifOrientation(block) };
}

/**
 * Separate a WebP file from its orientation.
 * @param {Uint8Array} bytes The whole file, whose EXIF block is overwritten with zeros.
 * @returns {{blob: Blob, orientation: number}} The file without EXIF, and the orientation.
 */
function extractWebpOrientation(bytes) {
  const chunk = [...iterateChunks(bytes, WEBP_LAYOUT)].find(({ type }) => type === "EXIF");
  const orientation = chunk ? readExifOrientation(chunk.content) : DEFAULT_ORIENTATION;
  chunk?.content.fill(0); // Removing the chunk would invalidate the length in the file's header.
  return { blob: new Blob([bytes]), orientation };
}

/**
 * Separate an image file from any orientation that a browser might not apply.
 * @param {File} file Its format is identified by its content, not by its name.
 * @returns {Promise<{blob: Blob, orientation: number}>} The file to decode, and the EXIF orientation
 *   to apply afterward.
 */
async function extractOrientation(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  if (matchesText(bytes, "\x89PNG")) return extractPngOrientation(bytes);
  if (matchesText(bytes, "RIFF") && matchesText(bytes, "WEBP", 8)) return extractWebpOrientation(bytes);
  return { blob: file, orientation: DEFAULT_ORIENTATION };
}

/**
 * Compute the dimensions of an image after its orientation is applied.
 * @param {{width: number, height: number}} size The stored size in pixels.
 * @param {number} orientation From 1 to 8.
 * @returns {{width: number, height: number}}
 */
function getUprightSize({ width, height }, orientation) {
  const isTransposed = UPRIGHT_TRANSFORMS[orientation][0] === 0;
  return isTransposed ? { width: height, height: width } : { width, height };
}

/**
 * Rotate and mirror a decoded image so that it is upright.
 * @param {ImageBitmap} bitmap
 * @param {number} orientation From 1 to 8.
 * @returns {ImageData}
 */
function applyOrientation(bitmap, orientation) {
  const { width, height } = getUprightSize(bitmap, orientation);
  const context = new OffscreenCanvas(width, height).getContext("2d");
  context.setTransform(...UPRIGHT_TRANSFORMS[orientation], width / 2, height / 2);
  context.drawImage(bitmap, -bitmap.width / 2, -bitmap.height / 2);
  return context.getImageData(0, 0, width, height);
}
