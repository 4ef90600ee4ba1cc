// Remembers how far each step of the browser's history was scrolled, for Back, Forward and reload.
// The browser cannot do that itself, since a view's content arrives after the step is taken.

const SCROLLING_PAUSE = 100;

let shownAddress = null;
let scrolling;

/** Call it once a new address has its content. `anew` says that a step without a past begins at the top. */
export function takePlace(anew) {
  shownAddress = location.hash;
  const top = history.state?.top ?? (anew ? 0 : scrollY);
  scrollTo(0, top);
  remember();
}

function remember() {
  if (location.hash === shownAddress) history.replaceState({ top: scrollY }, "");
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => {
  clearTimeout(scrolling);
  scrolling = setTimeout(remember, SCROLLING_PAUSE);
});
addEventListener("click", remember, { capture: true });
