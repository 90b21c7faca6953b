// Download ONNX Runtime and the demo's assets, and create an inference session for each graph.
// The demo's files are classic scripts with one global scope, because a page that is opened
// from disk cannot import modules.
"use strict";

/**
 * @typedef {(message: string) => Promise<void>} ProgressCallback It rejects to cancel the work.
 *
 * @typedef {object} Runtime
 * @property {object} ort The ONNX Runtime module.
 * @property {Record<string, (inputs: object) => Promise<object>>} graphs For each graph, a function
 *   from its input tensors by name to its output tensors by name.
 */

const RUNTIME_URL = "https://cdn.jsdelivr.net/npm/onnxruntime-web@1.31.1/dist/";
const RUNTIME_MODULE_NAME = "ort.wasm.bundle.min.mjs";
const RUNTIME_WASM_NAME = "ort-wasm-simd-threaded.wasm";
/** ONNX Runtime logs only errors at this severity level. */
const ERROR_LOG_LEVEL = 3;

/** `book/demo.md` documents the limits on frames and files. */
const LIMITS = {
  frameCount: 30,
  /** The minimum width and height of a frame, after downsampling. */
  minSidePixels: 32,
  filePixels: 64e6,
  fileBytes: 100e6,
  /** Larger frames are downsampled to this many pixels. */
  workingPixels: 1e6,
  /** A download of the runtime is aborted if no data arrives for this long. */
  idleTimeoutMilliseconds: 20e3,
  /** The time allowed for all of `assets.js`, since a script element reports no progress. */
  assetsTimeoutMilliseconds: 60e3,
};

/** A network failure, after which a retry may succeed. */
class DownloadError extends Error {}

/**
 * Cache the promise of an asynchronous function, unless it is rejected.
 * @template T
 * @param {(...args: any[]) => Promise<T>} load The function. Its arguments are not a cache key.
 * @returns {(...args: any[]) => Promise<T>} A function that calls `load` again only after a failure.
 */
function memoizeUnlessRejected(load) {
  let promise;
  return (...args) => {
    promise ??= load(...args).catch((error) => {
      promise = undefined;
      throw error;
    });
    return promise;
  };
}

/**
 * Download one file of ONNX Runtime from the CDN.
 * @param {string} fileName Its name below `RUNTIME_URL`.
 * @param {ProgressCallback} reportProgress Awaited when each megabyte has arrived.
 * @returns {Promise<Blob>} The content, with a MIME type that `import` accepts.
 * @throws {Error} If the request fails, or is idle for `LIMITS.idleTimeoutMilliseconds`.
 */
async function downloadRuntimeFile(fileName, reportProgress) {
  const controller = new AbortController();
  let timer;

  /** Restart the idle timeout. */
  function resetTimeout() {
    clearTimeout(timer);
    timer = setTimeout(() => controller.abort(), LIMITS.idleTimeoutMilliseconds);
  }

  resetTimeout();
  try {
    const response = await fetch(RUNTIME_URL + fileName, { signal: controller.signal });
    if (!response.ok) throw new Error(`${fileName}: HTTP status ${response.status}`);
    const reader = response.body.getReader();
    const chunks = [];
    let byteCount = 0;
    while (true) {
      const { done, value: chunk } = await reader.read();
      if (done) return new Blob(chunks, { type: "text/javascript" });
      resetTimeout();
      chunks.push(chunk);
      const previousMegabytes = Math.floor(byteCount / 1e6);
      byteCount += chunk.length;
      const megabytes = Math.floor(byteCount / 1e6);
      if (megabytes > previousMegabytes) await reportProgress(`Downloading ONNX Runtime: ${megabytes} MB…`);
    }
  } finally {
    clearTimeout(timer);
    controller.abort(); // This stops a download that `reportProgress` cancelled.
  }
}

/**
 * Decode one of the assets.
 * @param {string} base64Text
 * @returns {Uint8Array} The bytes.
 */
function decodeBase64(base64Text) {
  return Uint8Array.from(atob(base64Text), (character) => character.charCodeAt(0));
}

/**
 * Load the script that `book/demo_assets.py` writes. Unlike `fetch`, a script element also works
 * when the page is opened from disk.
 * @returns {Promise<{graphs: Record<string, string>, example: string[], palette: string}>} The ONNX
 *   files by name, the example's JPEG files, and 256 RGBA colors, all as base64.
 * @throws {DownloadError} If the script does not load within `LIMITS.assetsTimeoutMilliseconds`.
 */
function loadAssets() {
  return new Promise((resolve, reject) => {
    const script = document.createElement("script");
    script.src = "demo/assets.js";
    script.onload = () => resolve(window.mfifAssets);
    script.onerror = () => reject(new DownloadError("The demo's networks could not be downloaded."));
    document.head.append(script);
    setTimeout(script.onerror, LIMITS.assetsTimeoutMilliseconds);
  });
}

/** `loadAssets`, with its result cached. */
const getAssets = memoizeUnlessRejected(loadAssets);

/**
 * Download and import ONNX Runtime, and configure it to use one thread.
 * @param {ProgressCallback} reportProgress
 * @returns {Promise<object>} The module.
 * @throws {DownloadError} If either of its files is unavailable or truncated.
 */
async function importOnnxRuntime(reportProgress) {
  try {
    const moduleBlob = await downloadRuntimeFile(RUNTIME_MODULE_NAME, reportProgress);
    const wasmBlob = await downloadRuntimeFile(RUNTIME_WASM_NAME, reportProgress);
    const wasmBinary = await wasmBlob.arrayBuffer();
    if (!WebAssembly.validate(wasmBinary)) {
      throw new Error(`${RUNTIME_WASM_NAME} is not valid WebAssembly`);
    }
    const ort = await import(URL.createObjectURL(moduleBlob));
    const wasmPaths = { wasm: RUNTIME_URL + RUNTIME_WASM_NAME };
    Object.assign(ort.env.wasm, { wasmBinary, wasmPaths, numThreads: 1 });
    return ort;
  } catch (cause) {
    throw new DownloadError("ONNX Runtime could not be downloaded. Check your connection.", { cause });
  }
}

/**
 * Load ONNX Runtime, and create an inference session for each graph.
 * @param {ProgressCallback} reportProgress
 * @returns {Promise<Runtime>}
 * @throws {DownloadError} If the runtime or the assets cannot be downloaded.
 */
async function loadRuntime(reportProgress) {
  const ort = await importOnnxRuntime(reportProgress);
  const assets = await getAssets();
  const graphs = {};
  for (const [name, base64Text] of Object.entries(assets.graphs)) {
    const model = decodeBase64(base64Text);
    const session = await ort.InferenceSession.create(model, { logSeverityLevel: ERROR_LOG_LEVEL });
    graphs[name] = (inputs) => session.run(inputs);
  }
  return { ort, graphs };
}

/** `loadRuntime`, with its result cached. */
const getRuntime = memoizeUnlessRejected(loadRuntime);
