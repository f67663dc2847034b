// Talk: puts the feed, the transcript and the composer together.

import { Composer } from "./composer.js";
import { complain } from "./controls.js";
import { agent, asked, go, know, known, openThread, page, request, thread } from "./location.js";
import { follow } from "./feeds.js";
import { Transcript } from "./transcript.js";

let composer;

/** Puts text and files into the message box, for the owner to send. */
export const compose = (text, files = []) => composer.add(text, files);

export function mount(element) {
  const chat = element.querySelector(".et-chat");
  const part = (selector) => chat.querySelector(selector);
  const transcript = new Transcript(chat, () => reconnect());
  composer = new Composer(chat, transcript);
  const find = part("[name=find]");
  const read = new Map();

  const reconnect = follow(chat, "chat", {
    more: () => ({ find: find.value, known: known() }),
    react(changes) {
      if (changes.renamed) {
        composer.moveTo(changes.renamed);
        return openThread(changes.renamed, { replace: true });
      }
      if ("known" in changes) know(changes.known);
      if (changes.messages) {
        transcript.show(changes.messages);
        chat.dataset.shows = thread();
      }
      if (changes.queued) transcript.dropStored(chat.querySelectorAll("[data-sent]"));
      if (changes.threads) markUnread(chat, read);
      if ("busy" in changes) composer.setBusy(changes.busy);
      if (changes.error) complain(new Error(changes.error));
      transcript.keepUp();
    },
  });
  find.addEventListener("input", reconnect);

  function arrive() {
    part("[data-thread-name]").textContent = thread();
    part("[data-agent-name]").textContent = agent() || "Main agent";
    transcript.clear();
    composer.restore();
  }
  document.addEventListener("et:moved", arrive);
  arrive();

  let sought = null;
  /** Opens the conversation at the message that the address names, or else at its end. */
  async function seek() {
    const had = sought;
    const wanted = (sought = page() === "talk" ? asked("message") : null);
    if (had && !wanted) {
      transcript.clear();
      reconnect();
    }
    if (!wanted) return;
    try {
      const found = await (await request(`/ui/chat/locate?id=${encodeURIComponent(wanted)}`)).json();
      if (wanted !== sought) return;
      if (found.thread === thread()) return await transcript.showAround(found);
      go(`/?${new URLSearchParams({ thread: found.thread, message: wanted })}`, { replace: true });
    } catch (error) {
      complain(error);
      openThread(thread(), { replace: true });
    }
  }
  document.addEventListener("et:navigated", seek);
  document.addEventListener("et:erased", () => (sought ? seek() : chat.offsetWidth || transcript.clear()));
  seek();

  const narrow = matchMedia("(max-width: 760px)");
  chat.addEventListener("click", ({ target }) => {
    if (target.closest("[data-drawer]")) chat.classList.toggle("toggled");
    else if (narrow.matches && target.closest(".et-side button")) chat.classList.remove("toggled");
  });
}

/** Marks the threads that have grown since this page last showed them. */
function markUnread(chat, read) {
  const buttons = [...chat.querySelectorAll("[data-head]")];
  if (!read.size) read.set(null, Math.max(0, ...buttons.map((each) => each.dataset.head)));
  for (const button of buttons) {
    const { thread: name, head } = button.dataset;
    if (name === thread()) read.set(name, Number(head));
    button.classList.toggle("unread", head > (read.get(name) ?? read.get(null)));
  }
}
