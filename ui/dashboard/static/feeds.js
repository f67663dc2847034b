// Keeps what is in sight up to date, and lets the rest sleep.

import { address } from "./location.js";

const inSight = (element) => element.offsetWidth > 0;

function onSight(element, react) {
  let seen = false;
  new ResizeObserver(() => {
    if (seen !== inSight(element)) react((seen = !seen));
  }).observe(element);
}

export function whenStale(element, refresh) {
  const ifSeen = () => inSight(element) && refresh();
  onSight(element, ifSeen);
  document.addEventListener("et:changed", ifSeen);
  document.addEventListener("et:moved", ifSeen);
}

/** Replaces an element's content, keeping its open folds, its ticks and the focus. */
export function patch(element, html) {
  const fold = (key) => element.querySelector(`details[data-key="${key}"]`);
  const open = [...element.querySelectorAll("details[data-key][open]")];
  const focused = element.contains(document.activeElement) && document.activeElement;
  const key = focused && focused.closest("[data-key]")?.dataset.key;
  const thread = focused && focused.dataset.thread;
  const tick = (box) => `${box.form.dataset.key} ${box.dataset.row}`;
  const unticked = [...element.querySelectorAll("[data-row]:enabled:not(:checked)")].map(tick);
  element.innerHTML = html.trim();
  for (const box of element.querySelectorAll("[data-row]")) {
    if (box.checked && unticked.includes(tick(box))) box.click();
  }
  for (const each of open) fold(each.dataset.key)?.setAttribute("open", "");
  if (key) fold(key)?.firstElementChild.focus();
  if (thread) element.querySelector(`[data-thread="${CSS.escape(thread)}"]`)?.focus();
}

/**
 * Fills the element's regions from a feed while it is in sight: a browser opens only six
 * connections to a server. Returns a function that connects anew.
 */
export function follow(element, feed, { more = () => ({}), react = () => {} } = {}) {
  let source, retry;
  function connect() {
    source?.close();
    clearTimeout(retry);
    if (!inSight(element) || document.hidden) return;
    source = new EventSource(address(`/ui/feed/${feed}`, more()));
    source.onmessage = ({ data }) => {
      const changes = JSON.parse(data);
      for (const region of element.querySelectorAll("[data-region]")) {
        if (region.dataset.region in changes) patch(region, changes[region.dataset.region]);
      }
      react({ offline: false, ...changes });
    };
    source.onerror = () => {
      react({ offline: true, refused: source.readyState === EventSource.CLOSED });
      if (source.readyState === EventSource.CLOSED) retry = setTimeout(connect, 5000);
    };
  }
  onSight(element, connect);
  document.addEventListener("visibilitychange", connect);
  document.addEventListener("et:moved", connect);
  return connect;
}
