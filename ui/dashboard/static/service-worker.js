// Shows push notifications. It handles no requests, so nothing of the owner's is ever cached.

self.addEventListener("install", () => self.skipWaiting());
self.addEventListener("activate", (event) => event.waitUntil(clients.claim()));

self.addEventListener("push", (event) => {
  const { title, url, ...shown } = event.data.json();
  const options = { ...shown, icon: "/ui/static/icon-192.png", data: url };
  event.waitUntil(registration.showNotification(title, options));
});

self.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(show(event.notification.data));
});

async function show(url) {
  const [open] = await clients.matchAll({ type: "window" });
  if (!open) return clients.openWindow(url);
  await open.focus();
  return open.navigate(url);
}

// A browser may replace a subscription at any time.
self.addEventListener("pushsubscriptionchange", (event) => event.waitUntil(renew(event)));

async function renew({ oldSubscription, newSubscription }) {
  const fresh = newSubscription ?? (await registration.pushManager.subscribe(oldSubscription.options));
  const body = new URLSearchParams({ subscription: JSON.stringify(fresh) });
  await fetch("/ui/push/on", { method: "POST", body });
}
