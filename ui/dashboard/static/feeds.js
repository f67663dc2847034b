// Keeps what is in sight up to date, and lets the rest sleep.

import { address } from "./location.js";
import { patch } from "./patch.js";

const RETRY_MILLISECONDS = 1000;

const tab = crypto.getRandomValues(new Uint32Array(2)).join("-");

const inSight = (element) => element.offsetWidth > 0;

function onSight(element, react) {
  let seen = false;
  new ResizeObserver(() => {
    if (seen !== inSight(element)) react((seen = !seen));
  }).observe(element);
}

/**
 * Fills the element's regions from a feed while it is in sight. It is a WebSocket, which is not
 * one of the six connections that a browser's tabs share. Returns a function that connects anew.
 */
export function follow(element, feed, { more = () => ({}), react = () => {} } = {}) {
  let socket, retry;
  const listeners = new AbortController();
  function connect() {
    if (socket) Object.assign(socket, { onclose: null, onmessage: null }).close();
    clearTimeout(retry);
    if (!element.isConnected) return listeners.abort();
    if (!inSight(element) || document.hidden) return;
    socket = new WebSocket(address(`/ui/feed/${feed}`, { tab, ...more() }).href.replace("http", "ws"));
    socket.onmessage = ({ data }) => {
      const changes = JSON.parse(data);
      for (const region of element.querySelectorAll("[data-region]")) {
        if (region.dataset.region in changes) patch(region, changes[region.dataset.region]);
      }
      react({ offline: false, ...changes });
    };
    socket.onclose = () => {
      react({ offline: true });
      retry = setTimeout(connect, RETRY_MILLISECONDS);
    };
  }
  const sayInUse = () => feed === "page" && socket?.readyState === WebSocket.OPEN && socket.send("");
  for (const kind of ["pointerdown", "keydown", "input"]) {
    document.addEventListener(kind, sayInUse, { signal: listeners.signal });
  }
  onSight(element, connect);
  document.addEventListener("visibilitychange", connect, { signal: listeners.signal });
  document.addEventListener("et:moved", connect, { signal: listeners.signal });
  return connect;
}
