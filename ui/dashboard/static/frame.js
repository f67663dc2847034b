// The frame: shows the view that the address names, and draws it again when anything changes.

import { mount as mountChat } from "./chat.js";
import { complain } from "./controls.js";
import { sift } from "./drafts.js";
import { follow } from "./feeds.js";
import { address, agent, announce, go, page, request, textAt } from "./location.js";
import { carryAlong, patch } from "./patch.js";
import { mount as mountPhone } from "./phone.js";

/** A view also shows what the feed does not tell of: the time, and files. */
const REDRAW_MILLISECONDS = 15_000;
const PAUSE_MILLISECONDS = 400;

const part = (selector) => document.querySelector(selector);
let view, current, drawing;

export function mount(frame) {
  view = part("#et-view");
  mountChat(part("#et-chat"));
  show({ first: true });
  document.addEventListener("et:navigated", ({ detail }) => show(detail));
  document.addEventListener("et:changed", () => draw());
  document.addEventListener("et:erased", () => draw());
  setInterval(drawIfLive, REDRAW_MILLISECONDS);
  part("[data-skip]").addEventListener("click", () => (current ? view : part(".et-scroll")).focus());
  followChanges(frame);
  mountPhone();
}

function show({ first, refine }) {
  const place = page().split("/")[0];
  const links = [...document.querySelectorAll(".et-views a")];
  const here = links.filter((link) => link.closest("nav").dataset.place === place);
  current = here.find((link) => link.dataset.page === page()) ?? here[0];
  const covers = (link) => !link.hidden && `${current?.dataset.page}/`.startsWith(`${link.dataset.page}/`);
  const listed = here.filter(covers).sort((a, b) => b.dataset.page.length - a.dataset.page.length)[0];
  const rail = part(`.et-rail [data-place="${current ? place : "talk"}"]`);
  for (const link of [...links, ...document.querySelectorAll(".et-rail a")]) {
    link.ariaCurrent = link === listed || link === rail ? "page" : null;
    carryAlong(link);
  }
  for (const nav of document.querySelectorAll(".et-views")) nav.hidden = !nav.contains(current ?? null);
  part("#et-chat").hidden = Boolean(current);
  part("#et-place").hidden = !current;
  const title = current && (listed ?? rail.querySelector("span")).textContent;
  document.title = [title, agent() || "Everthread"].filter(Boolean).join(" · ");
  listed?.scrollIntoView({ block: "nearest", inline: "center" });
  if (!refine) {
    if (!first && !document.activeElement.closest("nav")) view.focus({ preventScroll: true });
    view.replaceChildren();
    delete view.dataset.shows;
    scrollTo(0, 0);
  }
  drawing?.abort();
  drawing = null;
  draw();
}

/** Fetches the view. While one request is out, any number of calls make one more. */
async function draw() {
  if (!current) return;
  if (drawing) return void (drawing.again = true);
  const mine = (drawing = new AbortController());
  const { page: name } = current.dataset;
  const { pathname, search } = address(`/ui/view/${name}${location.search}`);
  try {
    const html = await textAt(pathname + search, { signal: mine.signal });
    view.dataset.source = pathname + search;
    patch(view, html);
  } catch (error) {
    if (mine.signal.aborted) return;
    // While the server is away, what is on the page stays.
    if (error.status < 500 || !view.dataset.shows) {
      const note = { className: "et-empty", role: "alert", textContent: error.message };
      view.replaceChildren(Object.assign(document.createElement("p"), note));
    }
  }
  view.dataset.shows = name;
  if (mine.again) await new Promise((resume) => setTimeout(resume, PAUSE_MILLISECONDS));
  if (drawing !== mine) return;
  drawing = null;
  if (mine.again) draw();
}

function drawIfLive() {
  if (current && !document.hidden && !("still" in current.dataset)) draw();
}

function followChanges(frame) {
  let erasures, version;
  const seenKey = `et-seen ${agent()}`;
  addEventListener("storage", ({ key }) => key === seenKey && reconnect());
  part("[data-region=fired]").addEventListener("click", ({ target }) => {
    const dismiss = target.closest("a, button")?.parentElement.querySelector("[data-seen]");
    if (!dismiss) return;
    localStorage.setItem(seenKey, dismiss.dataset.seen);
    reconnect();
  });
  const reconnect = follow(frame, "page", {
    more: () => ({ seen: localStorage.getItem(seenKey) ?? 0 }),
    react(changes) {
      part("[data-offline]").hidden = !changes.offline;
      // A socket is not told why it was refused. This reloads a page that has been signed out.
      if (changes.offline) request("/ui/settings/boot").catch(() => {});
      if (changes.error) complain(new Error(changes.error));
      if ("erasures" in changes) {
        if (changes.erasures !== (erasures ?? changes.erasures)) announce("erased");
        sift((erasures = changes.erasures)).catch(complain);
      }
      if (version && (changes.version ?? version) !== version) drawIfLive();
      else if (changes.fired) drawIfLive();
      version = changes.version ?? version;
    },
  });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest('a:is([href="/"], [href^="/?"]):not([target])');
  if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.dataset.href ?? link.getAttribute("href"));
});

/** A search or a filter: its fields go into the address. */
function filter(event) {
  const form = event.target.closest("form[data-filter]");
  if (!form) return;
  event.preventDefault();
  const filled = [...new FormData(form, event.submitter)].filter(([, value]) => value);
  go(`/?${new URLSearchParams([["page", page()], ...filled])}`, { refine: true });
}
document.addEventListener("submit", filter);
document.addEventListener("change", filter);
