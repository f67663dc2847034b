// The view, the agent and the thread are in the address, so that each browser tab has its own.

const query = () => new URLSearchParams(location.search);

export const agent = () => query().get("agent") ?? "";
export const thread = () => query().get("thread") || "main";
export const page = () => query().get("page") || "talk";
export const asked = (name) => query().get(name);

/** The id of the thread that was last seen under this name, by which a rename is followed. */
export const known = () => history.state?.known ?? 0;
export const know = (id) => id === known() || history.replaceState({ known: id }, "");

/** A route's address, for this tab's agent and thread. */
export function address(path, more = {}) {
  const url = new URL(path, location.origin);
  for (const [name, value] of Object.entries({ agent: agent(), thread: thread() })) {
    if (!url.searchParams.has(name)) url.searchParams.set(name, value);
  }
  for (const [name, value] of Object.entries(more)) url.searchParams.set(name, value);
  return url;
}

/** A view's address, with this tab's agent and thread, and without what goes without saying. */
export function pageAddress(href) {
  const url = address(href);
  for (const [name, usual] of Object.entries({ agent: "", thread: "main", page: "talk" })) {
    if (url.searchParams.get(name) === usual) url.searchParams.delete(name);
  }
  return url;
}

export function announce(name, detail) {
  document.dispatchEvent(new CustomEvent(`et:${name}`, { detail }));
}

let lastThread = thread();
function arrive(how) {
  const hasMoved = lastThread !== thread();
  lastThread = thread();
  if (hasMoved) announce("moved", how);
  announce("navigated", how);
}
addEventListener("popstate", () => arrive({}));

/** Opens a view. With `replace`, Back skips the present one; with `refine`, it is only redrawn. */
export function go(href, how = {}) {
  const url = pageAddress(href);
  const state = (url.searchParams.get("thread") || "main") === thread() ? history.state : null;
  history[how.replace || url.href === location.href ? "replaceState" : "pushState"](state, "", url);
  arrive(how);
}

/** Chooses the thread. Any view but the conversation stays as it is. */
export function openThread(name, how = {}) {
  const url = new URL(page() === "talk" ? "/" : location, location.origin);
  url.searchParams.set("thread", name);
  if (name !== thread() || asked("message")) go(url, how);
}

export function openAgent(name) {
  location.assign(name ? `/?${new URLSearchParams({ agent: name })}` : "/");
}

/** The server's answer. If it refuses, this throws an error worded for the owner. */
export async function request(path, options) {
  const response = await fetch(address(path), options).catch(() => {
    throw new Error("The server cannot be reached. Try again in a moment.");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    announce("signed-out");
    location.reload();
  }
  const body = await response.json().catch(() => ({}));
  const { status } = response;
  const unknown = { 404: "There is no such page.", 422: "The form or the address is incomplete." };
  const failed = `The server failed (${status}). Logs, under Settings, may say why.`;
  throw Object.assign(new Error(body.error?.message ?? unknown[status] ?? failed), { status });
}

export const textAt = async (path, options) => (await request(path, options)).text();
