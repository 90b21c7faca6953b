// The image viewers: the comparison slider, the carousel and the lightbox.
// `mfif_experiments/display/show.py` writes the HTML of the first two.
"use strict";

/** The change of the lightbox's image index for each key. */
const INDEX_STEP_BY_KEY = { ArrowLeft: -1, ArrowRight: 1 };
/** A touch that moves this far horizontally, and less far vertically, drags a slider. */
const MIN_DRAG_PIXELS = 8;
/** The maximum of a range input without a `max` attribute, from the HTML standard. */
const DEFAULT_SLIDER_MAX = 100;

/**
 * Let a drag or a tap on an area set a slider. A vertical swipe scrolls the page and sets nothing.
 * @param {HTMLElement} area An element with `touch-action: pan-y`. Its width spans the range.
 * @param {HTMLInputElement} slider
 */
function enableDragging(area, slider) {
  let startEvent = null;
  let isDragging = false;

  /** @param {PointerEvent} event */
  function moveSlider(event) {
    const { left, width } = area.getBoundingClientRect();
    slider.value = ((slider.max || DEFAULT_SLIDER_MAX) * (event.clientX - left)) / width;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
  }

  area.onpointerdown = (event) => {
    if (event.target === slider || event.button !== 0) return;
    event.preventDefault();
    area.setPointerCapture(event.pointerId);
    startEvent = event;
    // The direction of a touch is not known yet.
    isDragging = event.pointerType === "mouse";
    if (isDragging) moveSlider(event);
  };
  area.onpointermove = (event) => {
    if (!startEvent) return;
    const horizontalDistance = Math.abs(event.clientX - startEvent.clientX);
    const verticalDistance = Math.abs(event.clientY - startEvent.clientY);
    isDragging ||= horizontalDistance > Math.max(MIN_DRAG_PIXELS, verticalDistance);
    if (isDragging) moveSlider(event);
  };
  area.onpointerup = (event) => {
    if (startEvent) moveSlider(event);
    startEvent = null;
  };
  // The browser cancels the pointer when it starts to scroll.
  area.onpointercancel = () => (startEvent = null);
}

/**
 * Put a slider in an element that receives its touches, because a native slider jumps to any touch,
 * even to one that starts a scroll. `book.css` lets touches pass through the slider.
 * @param {HTMLInputElement} slider
 */
function enableSliderTouch(slider) {
  const area = document.createElement("div");
  area.className = "slider-area";
  slider.replaceWith(area);
  area.append(slider);
  enableDragging(area, slider);
}

/**
 * Let the divider of a comparison viewer follow both its slider and a drag across its images.
 * @param {HTMLElement} viewer An element with the classes `viewer` and `compare`.
 */
function enableDividerDragging(viewer) {
  const slider = viewer.querySelector("input");
  slider.addEventListener("input", () => viewer.style.setProperty("--at", `${slider.value}%`));
  enableDragging(viewer.querySelector(".wipe"), slider);
}

/**
 * Keep a carousel's current image visible until the selected one is decoded. This replaces the
 * controls' inline handlers, which switch at once.
 * @param {HTMLElement} viewer An element with the classes `viewer` and `flip`.
 */
function enableDeferredSwitching(viewer) {
  const panels = [...viewer.querySelectorAll("div:has(> img)")];
  let selectedPanel;

  /** @param {Event} event An input event of the slider or of a radio button. */
  async function selectPanel(event) {
    const panel = panels[event.target.value];
    selectedPanel = panel;
    const image = panel.querySelector("img");
    image.loading = "eager";
    // An image that fails to load is shown too, as its alternative text.
    await Promise.allSettled([image.decode()]);
    if (panel !== selectedPanel) return;
    for (const otherPanel of panels) otherPanel.hidden = otherPanel !== panel;
  }

  for (const control of viewer.querySelectorAll("input")) {
    control.oninput = selectPanel;
    control.onchange = null;
  }
}

/**
 * Show an image in a full-screen dialog. Its buttons and the arrow keys cycle through the images of
 * the same gallery or carousel.
 * @param {HTMLImageElement} image The image to show first.
 */
function openLightbox(image) {
  const group = image.closest(".gallery, .flip");
  const images = group ? [...group.querySelectorAll("img")] : [image];
  let imageIndex = images.indexOf(image);

  const dialog = document.createElement("dialog");
  dialog.className = "enlarged";
  dialog.innerHTML = `<img><p><button aria-label="Previous">◀</button><span></span>
    <button aria-label="Next">▶</button><button>Close</button></p>`;
  const enlargedImage = dialog.querySelector("img");
  const caption = dialog.querySelector("span");
  const [previousButton, nextButton, closeButton] = dialog.querySelectorAll("button");

  /**
   * Show another image of the group, wrapping around at either end.
   * @param {number} step The change of `imageIndex`: -1, 0 or 1.
   */
  function advanceImage(step) {
    imageIndex = (imageIndex + step + images.length) % images.length;
    const { src, alt } = images[imageIndex];
    enlargedImage.src = src;
    enlargedImage.alt = alt;
    caption.textContent = group ? alt : "";
  }

  const isSingleImage = images.length === 1;
  previousButton.hidden = isSingleImage;
  nextButton.hidden = isSingleImage;
  previousButton.onclick = () => advanceImage(-1);
  nextButton.onclick = () => advanceImage(1);
  dialog.onclick = ({ target }) => {
    if ([dialog, enlargedImage, closeButton].includes(target)) dialog.close();
  };
  dialog.onkeydown = (event) => {
    event.stopPropagation(); // The theme navigates between pages on the arrow keys.
    advanceImage(INDEX_STEP_BY_KEY[event.key] ?? 0);
  };
  dialog.onclose = () => dialog.remove();

  advanceImage(0);
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Open the lightbox when an image is clicked, or when Enter is pressed while it has the focus.
 * @param {HTMLImageElement} image An image in the output of a cell.
 */
function enableLightbox(image) {
  image.tabIndex = 0;
  image.onclick = (event) => {
    event.preventDefault();
    openLightbox(image);
  };
  image.onkeydown = (event) => {
    if (event.key === "Enter") image.onclick(event);
  };
}

document.addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll(".viewer input[type=range]").forEach(enableSliderTouch);
  document.querySelectorAll(".viewer.flip").forEach(enableDeferredSwitching);
  document.querySelectorAll(".viewer.compare").forEach(enableDividerDragging);
  document.querySelectorAll(".cell_output img:not(.wipe img)").forEach(enableLightbox);
});
