// The agent and the thread are in the address, so that each browser tab has its own.

const query = () => new URLSearchParams(location.search);

export const agent = () => query().get("agent") ?? "";
export const thread = () => query().get("thread") || "main";

export function address(path, more = {}) {
  const url = new URL(path, location.origin);
  for (const [name, value] of Object.entries({ agent: agent(), thread: thread(), ...more })) {
    url.searchParams.set(name, value);
  }
  return url;
}

export function announce(name) {
  document.dispatchEvent(new Event(`et:${name}`));
}

export function openThread(name) {
  if (name === thread()) return;
  const url = new URL(location);
  url.searchParams.set("thread", name);
  history.pushState(null, "", url);
  announce("moved");
}

export function openAgent(name) {
  location.assign(name ? `/?${new URLSearchParams({ agent: name })}` : "/");
}

addEventListener("popstate", () => announce("moved"));

/** The server's answer. If it refuses, this throws an error worded for the owner. */
export async function request(path, options) {
  const response = await fetch(address(path), options).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401) location.reload();
  const body = await response.json().catch(() => ({}));
  const reason = body.error?.message ?? (typeof body.detail === "string" && body.detail);
  throw new Error(reason || `The server failed (${response.status}). Its terminal says why.`);
}
