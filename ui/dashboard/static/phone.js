// What makes the page an app: its manifest, its notifications, and what other apps share with it.

import { compose } from "./chat.js";
import { complain, say, showResult } from "./controls.js";
import { asked, request } from "./location.js";

export function mount() {
  // Gradio's own link would be fetched without the cookie, and refused.
  document.querySelector("link[rel=manifest]")?.remove();
  addLink({ rel: "manifest", crossOrigin: "use-credentials", href: "/manifest.webmanifest" });
  addLink({ rel: "apple-touch-icon", href: "/ui/static/icon-192.png" });
  document.addEventListener("click", ({ target }) => {
    if (target.closest("[data-notify]")) subscribe().catch(complain);
  });
  if (asked("shared")) takeShared(asked("shared")).catch(complain);
}

function addLink(fields) {
  document.head.append(Object.assign(document.createElement("link"), fields));
}

async function subscribe() {
  if (!isSecureContext) throw new Error("Notifications need an HTTPS address.");
  if (!("PushManager" in window)) {
    throw new Error("This browser gets no notifications. On an iPhone, add the app to the Home Screen first.");
  }
  if ((await Notification.requestPermission()) !== "granted") {
    throw new Error("Notifications are blocked. Allow them in the browser's settings for this site.");
  }
  await navigator.serviceWorker.register("/service-worker.js");
  const { pushManager } = await navigator.serviceWorker.ready;
  const { key } = await (await request("/ui/push/key")).json();
  // An old one may have lapsed, or be for another home's key.
  await (await pushManager.getSubscription())?.unsubscribe();
  const made = await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: key });
  const body = new URLSearchParams({ subscription: JSON.stringify(made) });
  showResult(await (await request("/ui/push/on", { method: "POST", body })).json());
}

async function takeShared(name) {
  history.replaceState(null, "", "/");
  const kept = await request("/ui/shared", { method: "POST", body: new URLSearchParams({ name }) });
  const headers = { "Content-Type": kept.headers.get("X-Form") };
  const form = await new Response(await kept.blob(), { headers }).formData();
  // Apps often repeat the title or the link in the text.
  const parts = [...new Set(["title", "text", "url"].map((field) => form.get(field)))].filter(Boolean);
  const lines = parts.filter((part) => !parts.some((other) => other !== part && other.includes(part)));
  compose(lines.join("\n"), form.getAll("files").filter((file) => file.name));
  say("What you shared is in the message box. Nothing is sent yet.");
}
