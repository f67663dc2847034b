// What the data- attributes of the server's HTML do, anywhere on the page.

import "./erasures.js";
import { announce, openAgent, openThread, request } from "./location.js";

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
sheet.addEventListener("close", () => sheet.open || sheet.firstChild.replaceChildren());
sheet.addEventListener("mousedown", (event) => event.target === sheet && sheet.close());
document.addEventListener("et:erased", () => sheet.close());

let fading;
export function say(text, kind = "") {
  toast.textContent = text;
  toast.dataset.kind = kind;
  toast.hidePopover();
  toast.showPopover();
  clearTimeout(fading);
  fading = setTimeout(() => toast.hidePopover(), kind ? 10000 : 3000);
}

export const complain = (error) => say(error.message, "error");

const textAt = async (path, options) => (await request(path, options)).text();

const openSheet = async (path, options) => showSheet(await textAt(path, options));

function showSheet(html) {
  sheet.firstChild.innerHTML = html;
  if (toast.dataset.kind === "error") toast.hidePopover();
  if (!sheet.open) sheet.showModal();
  const first = sheet.querySelector("[autofocus]");
  first?.focus({ preventScroll: true });
  if (first?.matches("input")) first.select();
}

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
    if (done.restarting) return await reloadAfterRestart(done.restarting, done.say);
    if (done.sheet) return showSheet(done.sheet);
    sheet.close();
    form.reset();
    showResult(done);
  } finally {
    form.ariaBusy = "false";
  }
}

/** Does what a `FormResult` says. */
export function showResult(done) {
  if (done.sheet) showSheet(done.sheet);
  if (done.restyle) restyle();
  if (done.say) say(done.say);
  if (done.agent) openAgent(done.agent);
  if (done.thread) openThread(done.thread);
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
  thread: openThread,
  agent: openAgent,
  close: () => sheet.close(),
  tab(title) {
    const bar = document.querySelector("#et-tabs > .tab-wrapper");
    const tabs = [...bar.querySelectorAll("[role=tab], .overflow-dropdown button")];
    tabs.find((each) => each.textContent.trim() === title).click();
  },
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
  if (!form.matches("[data-post], [data-sheet]")) return;
  event.preventDefault();
  if (form.dataset.post) return post(form, event.submitter).catch(complain);
  // Not in the address, which a proxy would write to its log.
  const body = new FormData(form);
  openSheet(form.dataset.sheet, { method: "POST", body }).then(() => form.reset(), complain);
});

function fill(fold) {
  const place = fold.querySelector("[data-loaded]");
  textAt(fold.dataset.load).then((html) => (place.innerHTML = html), complain);
}
const isLazy = (element) => element.matches("details[data-load][open]");
document.addEventListener("toggle", ({ target }) => isLazy(target) && fill(target), true);
document.addEventListener("et:changed", () => {
  document.querySelectorAll(".et-messages details[data-key=memories][open]").forEach(fill);
});

document.addEventListener("keydown", (event) => {
  if (["Enter", " "].includes(event.key) && event.target.matches("g[role=button]")) {
    event.preventDefault();
    event.target.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  }
});
