// What the data- attributes of the server's HTML do, anywhere on the page.

import "./erasures.js";
import { dropAll, hasDraftFrom } from "./drafts.js";
import { announce, go, openAgent, openThread, request, textAt } from "./location.js";
import { patch } from "./patch.js";

const sheet = Object.assign(document.createElement("dialog"), {
  className: "et-sheet",
  innerHTML: `<div class="et-stack"></div><button class="et-tool" data-close aria-label="Close">
    <svg class="et-icon" aria-hidden="true"><use href="#et-close"/></svg></button>`,
});
const toast = Object.assign(document.createElement("div"), {
  className: "et-toast",
  role: "status",
  popover: "manual",
});
document.body.append(sheet, toast);
sheet.addEventListener("close", () => {
  if (sheet.open) return;
  sheet.firstChild.replaceChildren();
  sessionStorage.removeItem("et-sheet");
});
sheet.addEventListener("mousedown", (event) => event.target === sheet && sheet.close());
document.addEventListener("et:erased", () => {
  sheet.close();
  toast.querySelector("button")?.remove(); // Undoing could bring erased words back.
});
document.addEventListener("et:navigated", () => sheet.close());

let fading;
export function say(text, kind = "", undo = null) {
  toast.textContent = text;
  if (undo) toast.append(undoButton(undo));
  toast.dataset.kind = kind;
  toast.hidePopover();
  toast.showPopover();
  clearTimeout(fading);
  fading = setTimeout(() => toast.hidePopover(), kind || undo ? 10000 : 3000);
}

function undoButton({ path, fields }) {
  const options = { method: "POST", body: new URLSearchParams(fields) };
  async function onclick() {
    toast.hidePopover();
    showResult(await (await request(`/ui/${path}`, options)).json());
  }
  const button = { textContent: "Undo", onclick: () => onclick().catch(complain) };
  return Object.assign(document.createElement("button"), button);
}

export const complain = (error) => say(error.message, "error");

const openSheet = async (path) => showSheet(await textAt(path), path);

/** Shows a dialog. `source` is the route that would draw it again. */
function showSheet(html, source = "") {
  sheet.dataset.source = source;
  sessionStorage.setItem("et-sheet", source);
  sheet.firstChild.replaceChildren();
  patch(sheet.firstChild, html);
  sheet.ariaLabel = sheet.querySelector("h2")?.textContent ?? "Details";
  if (toast.dataset.kind === "error") toast.hidePopover();
  if (!sheet.open) sheet.showModal();
  const first = sheet.querySelector("[autofocus]");
  first?.focus({ preventScroll: true });
  if (first?.matches("input")) first.select();
}

const leftOpen = sessionStorage.getItem("et-sheet");
if (leftOpen && hasDraftFrom(leftOpen)) openSheet(leftOpen).catch(complain);

const newsFromBeforeRestart = sessionStorage.getItem("et-news");
sessionStorage.removeItem("et-news");
if (newsFromBeforeRestart) say(newsFromBeforeRestart, "wait");

async function reloadAfterRestart(boot, news) {
  say("Restarting…", "wait");
  if (news) sessionStorage.setItem("et-news", news);
  const current = () => request("/ui/settings/boot").then((answer) => answer.json());
  while ((await current().catch(() => boot)) === boot) {
    await new Promise((resume) => setTimeout(resume, 300));
  }
  location.reload();
}

async function post(form, submitter) {
  if (form.ariaBusy === "true" || (form.dataset.ask && !confirm(form.dataset.ask))) return;
  form.ariaBusy = "true";
  try {
    const body = new FormData(form, submitter);
    const send = async () => (await request(form.dataset.post, { method: "POST", body })).json();
    let done = await send();
    if (done.ask) {
      if (!confirm(done.ask)) return;
      body.set("confirmed", "yes");
      done = await send();
    }
    if (done.sheet) return showSheet(done.sheet);
    form.reset();
    if (done.restarting) return await reloadAfterRestart(done.restarting, done.say);
    sheet.close();
    showResult(done);
  } finally {
    form.ariaBusy = "false";
  }
}

/** Does what a `FormResult` says. */
export function showResult(done) {
  if (done.sheet) showSheet(done.sheet);
  if (done.restyle) restyle();
  if (done.say) say(done.say, "", done.undo);
  if (done.agent) openAgent(done.agent);
  if (done.thread) openThread(done.thread);
  if (done.go) go(done.go);
  announce("changed");
}

function restyle() {
  const link = document.querySelector('link[href*="theme.css"]');
  link.href = `/theme.css?${Date.now()}`;
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
function applyMode() {
  const mode = localStorage.getItem("et-mode") ?? "system";
  document.documentElement.dataset.chosenMode = mode;
  document.body.classList.toggle("dark", mode === "system" ? prefersDark.matches : mode === "dark");
}
prefersDark.addEventListener("change", () => setTimeout(applyMode));
applyMode();

const presses = {
  sheet: (path) => openSheet(path),
  thread: (name) => openThread(name),
  agent: openAgent,
  close: () => sheet.close(),
  mode(mode) {
    localStorage.setItem("et-mode", mode);
    applyMode();
  },
  async copy(source, button) {
    const code = button.closest(".et-code")?.querySelector("code").textContent;
    await navigator.clipboard.writeText(source === "code" ? code.trimEnd() : await textAt(source));
    say("Copied.");
  },
};

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  const name = button && Object.keys(presses).find((each) => each in button.dataset);
  try {
    if (name) await presses[name](button.dataset[name], button);
  } catch (error) {
    complain(error);
  }
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("action") === "/sign-out") dropAll();
  if (!form.matches("[data-post], [data-sheet]")) return;
  event.preventDefault();
  if (form.dataset.post) return post(form, event.submitter).catch(complain);
  // Not in the address, which a proxy would write to its log.
  const body = new FormData(form);
  textAt(form.dataset.sheet, { method: "POST", body })
    .then((html) => (form.reset(), showSheet(html)))
    .catch(complain);
});

// Editing in place: the fold opens on its first field, and closes when its form is done with.
document.addEventListener("reset", ({ target }) => {
  const fold = target.closest("details.et-edit");
  if (fold?.contains(document.activeElement)) {
    fold.open = false;
    fold.querySelector("summary").focus();
  }
  fold?.removeAttribute("open");
  if (target.querySelector("[data-kept]")) announce("changed");
});
document.addEventListener("click", ({ target }) => {
  const fold = target.closest("details.et-edit:not([open]) > summary")?.parentElement;
  if (fold) setTimeout(() => fold.querySelector("textarea, input:not([type=hidden])")?.focus());
});

function fill(fold) {
  const place = fold.querySelector("[data-loaded]");
  place.dataset.source = fold.dataset.load;
  textAt(fold.dataset.load).then(
    (html) => patch(place, html),
    (error) => (place.textContent = error.message),
  );
}
const isLazy = (element) => element.matches("details[data-load][open]");
document.addEventListener("toggle", ({ target }) => isLazy(target) && fill(target), true);
function refill() {
  for (const fold of document.querySelectorAll("details[data-load]")) {
    if (fold.open) fill(fold);
    else fold.querySelector("[data-loaded]").replaceChildren();
  }
}
document.addEventListener("et:changed", refill);
document.addEventListener("et:erased", refill);

document.addEventListener("keydown", (event) => {
  if (["Enter", " "].includes(event.key) && event.target.matches("g[role=button]")) {
    event.preventDefault();
    event.target.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  }
});
