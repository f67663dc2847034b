// The messages on screen: the newest page from the feed, and older ones as they scroll into sight.

import { complain } from "./controls.js";
import { request, thread } from "./location.js";
import { parse } from "./patch.js";

const NEAR_THE_END = 60;

export class Transcript {
  constructor(chat) {
    this.scroller = chat.querySelector(".et-scroll");
    this.list = chat.querySelector(".et-messages");
    this.pending = chat.querySelector(".et-pending");
    this.older = chat.querySelector(".et-older");
    this.latest = chat.querySelector(".et-latest");
    this.older.addEventListener("click", () => this.loadOlder());
    this.latest.addEventListener("click", () => this.toEnd());
    this.scroller.addEventListener("scroll", () => this.noteScroll());
    // Unfolding something is no reason to move the page.
    this.scroller.addEventListener("click", ({ target }) => {
      if (target.closest(".et-messages summary")) this.following = false;
    });
    const resizing = new ResizeObserver(() => this.keepUp());
    resizing.observe(this.scroller);
    resizing.observe(this.scroller.firstElementChild);
  }

  clear() {
    this.list.replaceChildren();
    this.pending.replaceChildren();
    this.older.hidden = true;
    this.toEnd();
  }

  show({ ids, html, more, erasures }) {
    const present = new Map([...this.list.children].map((each) => [each.dataset.id, each]));
    // Older pages stay only if they still join on to this one, and nothing was erased.
    const joined = erasures === this.erasures && present.get(ids[0]);
    this.erasures = erasures;
    let inPage = !joined;
    for (const [id, element] of present) {
      inPage ||= element === joined;
      if (inPage && !ids.includes(id)) element.remove();
    }
    if (!joined) this.older.hidden = !more;
    let next = null;
    for (const id of ids.toReversed()) {
      let element = present.get(id);
      if (id in html && element?.source !== html[id]) {
        const fresh = Object.assign(parse(html[id]).firstElementChild, { source: html[id] });
        if (element) element.replaceWith(fresh);
        else this.list.insertBefore(fresh, next);
        if (!element && fresh.matches(".user")) this.pending.firstElementChild?.remove();
        element = fresh;
      }
      next = element ?? next;
    }
  }

  /** Shows a message at once, until the server has it. */
  expect(text, key) {
    const bubble = parse(`<article class="et-message user"><div class="et-body">
      <div class="et-plain" dir="auto"></div></div></article>`).firstElementChild;
    bubble.querySelector(".et-plain").textContent = text;
    bubble.dataset.expected = `web:${key}`;
    this.pending.append(bubble);
    this.toEnd();
    return bubble;
  }

  /** The server now shows these itself, as waiting. */
  dropStored(queued) {
    const keys = [...queued].map((each) => each.dataset.sent);
    for (const bubble of [...this.pending.children]) {
      if (keys.includes(bubble.dataset.expected)) bubble.remove();
    }
  }

  async loadOlder() {
    const first = this.list.firstElementChild;
    if (this.loading || this.older.hidden || !first) return;
    this.loading = true;
    const [name, erasures] = [thread(), this.erasures];
    try {
      const page = await (await request(`/ui/chat/older?before=${first.dataset.id}`)).json();
      if (name !== thread() || erasures !== this.erasures || !first.isConnected) return;
      const top = first.getBoundingClientRect().top;
      this.list.prepend(parse(page.html));
      this.older.hidden = !page.more;
      this.scroller.scrollTop += first.getBoundingClientRect().top - top;
    } catch (error) {
      complain(error);
    } finally {
      this.loading = false;
    }
  }

  noteScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.scroller;
    if (!clientHeight) return;
    const atEnd = scrollHeight - scrollTop - clientHeight < NEAR_THE_END;
    if (atEnd || scrollTop < this.lastTop) this.following = atEnd;
    this.lastTop = scrollTop;
    this.latest.hidden = atEnd || this.following;
    if (!this.following && scrollTop < clientHeight) this.loadOlder();
  }

  toEnd() {
    this.following = this.latest.hidden = true;
    this.keepUp();
  }

  keepUp() {
    if (!this.following) return;
    this.scroller.scrollTop = this.scroller.scrollHeight;
    this.lastTop = this.scroller.scrollTop;
  }
}
