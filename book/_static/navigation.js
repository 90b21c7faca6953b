// The two sidebars, which the theme shows as drawers on a narrow screen.
"use strict";

/** A horizontal swipe of this length toward a drawer's edge of the screen closes it. */
const MIN_SWIPE_PIXELS = 60;
/** The sign of the x direction in which each drawer leaves the screen. */
const CLOSING_DIRECTIONS = { primary: -1, secondary: 1 };

/**
 * Make the visible button of a sidebar work. A sidebar has two buttons, and the theme listens only
 * to the first, which is hidden.
 * @param {string} sidebar A key of `CLOSING_DIRECTIONS`.
 * @param {HTMLDialogElement} drawer The dialog into which the theme moves the sidebar's content.
 */
function forwardSidebarClicks(sidebar, drawer) {
  const [boundButton, ...otherButtons] = document.querySelectorAll(`.${sidebar}-toggle`);
  for (const button of otherButtons) {
    button.addEventListener("click", () => {
      boundButton.click();
      drawer.querySelector("a.current")?.scrollIntoView({ block: "center", behavior: "instant" });
    });
  }
}

/**
 * Let a close button, a link or a swipe close a drawer.
 * @param {string} sidebar A key of `CLOSING_DIRECTIONS`.
 * @param {HTMLDialogElement} drawer The dialog into which the theme moves the sidebar's content.
 */
function enableDrawerClosing(sidebar, drawer) {
  const closeButton = document.createElement("button");
  closeButton.className = "drawer-close";
  closeButton.textContent = "Close";
  document.getElementById(`pst-${sidebar}-sidebar`).prepend(closeButton);

  drawer.addEventListener("click", ({ target }) => {
    const link = target.closest("a[href^='#']");
    if (link || target === closeButton) drawer.close();
    // On closing, the theme focuses the drawer's button, which cancels the link's own scrolling.
    const section = link && document.getElementById(link.hash.slice(1));
    if (section) drawer.addEventListener("close", () => setTimeout(() => section.scrollIntoView()), { once: true });
  });

  let startTouch;
  drawer.addEventListener("touchstart", (event) => (startTouch = event.touches[0]), { passive: true });
  drawer.addEventListener("touchend", (event) => {
    const [endTouch] = event.changedTouches;
    const outwardDistance = (endTouch.clientX - startTouch.clientX) * CLOSING_DIRECTIONS[sidebar];
    const verticalDistance = Math.abs(endTouch.clientY - startTouch.clientY);
    if (outwardDistance > Math.max(MIN_SWIPE_PIXELS, verticalDistance)) drawer.close();
  });
}

document.addEventListener("DOMContentLoaded", () => {
  for (const sidebar of Object.keys(CLOSING_DIRECTIONS)) {
    const drawer = document.getElementById(`pst-${sidebar}-sidebar-modal`);
    if (!drawer) continue;
    forwardSidebarClicks(sidebar, drawer);
    enableDrawerClosing(sidebar, drawer);
  }
});
