// The messages on screen: the newest page from the feed, and older ones as they scroll into sight.

import { complain } from "./controls.js";
import { asked, openThread, request, thread } from "./location.js";
import { parse } from "./patch.js";

const NEAR_THE_END = 60;

export class Transcript {
  /** `rejoin` asks the feed for the newest page again. */
  constructor(chat, rejoin) {
    this.rejoin = rejoin;
    this.later = chat.querySelector(".et-later");
    this.later.addEventListener("click", () => this.loadLater());
    this.scroller = chat.querySelector(".et-scroll");
    this.list = chat.querySelector(".et-messages");
    this.pending = chat.querySelector(".et-pending");
    this.older = chat.querySelector(".et-older");
    this.latest = chat.querySelector(".et-latest");
    this.older.addEventListener("click", () => this.loadOlder());
    this.latest.addEventListener("click", () => this.toLatest());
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
    this.older.hidden = this.later.hidden = true;
    this.toEnd();
  }

  /** Shows one message in its place. Until the later ones reach the end, the feed's are not shown. */
  async showAround({ html }) {
    this.clear();
    this.following = this.older.hidden = this.later.hidden = false;
    this.list.append(parse(html));
    const sought = Object.assign(this.list.firstElementChild, { tabIndex: -1, source: html });
    sought.classList.add("sought");
    await this.loadOlder();
    await this.loadLater();
    if (!sought.isConnected) return;
    this.following = false;
    sought.scrollIntoView({ block: "center" });
    sought.focus({ preventScroll: true });
  }

  toLatest() {
    if (asked("message")) openThread(thread());
    this.toEnd();
  }

  show({ ids, html, more, erasures }) {
    this.erasures ??= erasures;
    if (!this.later.hidden) return;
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
        fresh.classList.toggle("sought", element?.matches(".sought") ?? false);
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
    this.toLatest();
    this.pending.append(bubble);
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
    if (this.loading === first || this.older.hidden || !first) return;
    this.loading = first;
    try {
      const page = await (await request(`/ui/chat/older?before=${first.dataset.id}`)).json();
      if (first !== this.list.firstElementChild) return;
      const top = first.getBoundingClientRect().top;
      this.list.prepend(parse(page.html));
      this.older.hidden = !page.more;
      this.scroller.scrollTop += first.getBoundingClientRect().top - top;
    } catch (error) {
      complain(error);
    } finally {
      this.loading = null;
    }
  }

  async loadLater() {
    const last = this.list.lastElementChild;
    if (this.later.hidden || !last) return;
    try {
      const page = await (await request(`/ui/chat/later?after=${last.dataset.id}`)).json();
      if (last !== this.list.lastElementChild) return;
      this.list.append(parse(page.html));
      this.later.hidden = !page.more;
      if (!page.more) this.rejoin();
    } catch (error) {
      complain(error);
    }
  }

  noteScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.scroller;
    if (!clientHeight) return;
    const isNearEnd = scrollHeight - scrollTop - clientHeight < NEAR_THE_END;
    const atEnd = isNearEnd && this.later.hidden;
    if (isNearEnd && scrollTop > this.lastTop) this.loadLater();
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
