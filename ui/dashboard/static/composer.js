// Where the owner types, attaches and records.

import { complain, showResult } from "./controls.js";
import { fill, keyOf, move, save } from "./drafts.js";
import { known, request, thread } from "./location.js";
import { keepFiles, keptFiles, onKeptElsewhere } from "./unsent.js";
import { Microphone, Speaker } from "./voice.js";

const hasKeyboard = matchMedia("(pointer: fine)");

export class Composer {
  files = [];
  /** For each box, the files that the browser's storage has not taken, or not yet. */
  unsaved = new Map();

  constructor(chat, transcript) {
    this.form = chat.querySelector(".et-composer");
    this.transcript = transcript;
    const { text, attach, record, stop } = (this.fields = this.form.elements);
    const picker = this.form.querySelector("[type=file]");
    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.send();
    });
    text.addEventListener("input", () => this.update());
    this.form.addEventListener("et:filled", () => this.update());
    const warmUp = () => request("/ui/chat/warm-up", { method: "POST" }).catch(complain);
    text.addEventListener("input", warmUp, { once: true });
    text.addEventListener("keydown", (event) => this.onKey(event));
    text.addEventListener("paste", (event) => {
      // A spreadsheet's cells come both as text and as a picture.
      if (!event.clipboardData.getData("text")) this.attach(event.clipboardData.files, event);
    });
    chat.addEventListener("dragover", (event) => event.preventDefault());
    chat.addEventListener("drop", (event) => this.attach(event.dataTransfer.files, event));
    attach.addEventListener("click", () => picker.click());
    picker.addEventListener("change", () => {
      this.attach(picker.files);
      picker.value = "";
    });
    onKeptElsewhere((key) => key === keyOf(this.form) && this.loadFiles());
    addEventListener("beforeunload", (event) => {
      if ([...this.unsaved.values()].some((files) => files.length)) event.preventDefault();
    });
    this.speaker = new Speaker(() => this.update());
    new Microphone(record, this.speaker, (file) => this.attach([file]));
    stop.addEventListener("click", () => this.stop());
  }

  restore() {
    // The box is shown before this script arrives, and what was typed by then would be lost here.
    this.fields.text.disabled = false;
    this.form.dataset.draft = `message ${thread()}`;
    fill(this.form);
    this.showFiles([]);
    this.loading = this.loadFiles();
    if (hasKeyboard.matches) this.fields.text.focus();
  }

  /** Takes the text and the files along to the thread's new name. */
  moveTo(name) {
    const { files } = this;
    this.setFiles([]);
    move(this.form, `message ${name}`);
    // Another tab may have taken them there already.
    if (files.length) this.setFiles(files);
  }

  async loadFiles() {
    const [key, shown] = [keyOf(this.form), this.files];
    const kept = this.unsaved.get(key) ?? (await keptFiles(key).catch(() => [])) ?? [];
    if (key === keyOf(this.form) && this.files === shown) this.showFiles(kept);
  }

  add(text, files) {
    this.fields.text.value = [text, this.fields.text.value].filter(Boolean).join("\n");
    save(this.form);
    this.attach(files);
  }

  setBusy(busy) {
    this.busy = busy;
    this.update();
  }

  update() {
    const { text, send, stop } = this.fields;
    send.disabled = !text.value.trim() && !this.files.length;
    stop.hidden = !this.busy && !this.speaker.isSpeaking;
    send.hidden = !stop.hidden && send.disabled;
    text.style.height = "auto";
    if (text.value) text.style.height = `${text.scrollHeight}px`;
  }

  onKey(event) {
    if (event.isComposing) return;
    if (event.key === "Escape" && this.busy) this.stop();
    if (event.key === "Enter" && !event.shiftKey && !matchMedia("(pointer: coarse)").matches) {
      event.preventDefault();
      this.send();
    }
  }

  async attach([...files], event) {
    if (!files.length) return this.update();
    event?.preventDefault();
    await this.loading;
    this.setFiles([...this.files, ...files]);
  }

  setFiles(files) {
    const key = keyOf(this.form);
    this.unsaved.set(key, files);
    this.showFiles(files);
    const onSaved = () => this.unsaved.get(key) === files && this.unsaved.delete(key);
    // If the storage is full, they stay unsaved, and leaving the page asks first.
    keepFiles(key, files).then(onSaved, () => {});
  }

  showFiles(files) {
    this.files = files;
    const chips = files.map((file) => {
      const chip = Object.assign(document.createElement("button"), {
        type: "button",
        className: "et-button",
        ariaLabel: `Remove ${file.name}`,
        textContent: `${file.name} ×`,
        onclick: () => this.setFiles(this.files.filter((other) => other !== file)),
      });
      if (/^image\/(png|jpeg|gif|webp)$/.test(file.type)) {
        const src = URL.createObjectURL(file);
        chip.prepend(Object.assign(new Image(), { src, onload: () => URL.revokeObjectURL(src) }));
      }
      return chip;
    });
    this.form.querySelector(".et-attached").replaceChildren(...chips);
    this.update();
  }

  stop() {
    this.speaker.stop();
    if (this.busy) request("/ui/chat/stop", { method: "POST" }).catch(complain);
  }

  async send() {
    if (this.fields.send.disabled) return;
    const [text, files] = [this.fields.text.value, this.files];
    // The answer may have been lost though the message arrived, so a repeat keeps its key.
    const key = text && text === this.lost?.text ? this.lost.key : newKey();
    const body = new FormData();
    body.set("text", text);
    body.set("key", key);
    for (const file of files) body.append("files", file);
    const sending = request(`/ui/chat/send?known=${known()}`, { method: "POST", body });
    // Only the server can tell a command from a message that starts with a path.
    const mayBeCommand = text.startsWith("/");
    const shown = text || files.map((file) => file.name).join(", ");
    const bubble = mayBeCommand ? null : this.transcript.expect(shown, key);
    this.form.reset();
    this.lost = null;
    this.setFiles([]);
    try {
      const answer = await sending;
      if (mayBeCommand) showResult(await answer.json());
      else setTimeout(() => bubble.remove(), 3000);
    } catch (error) {
      bubble?.remove();
      this.lost = { text, key };
      this.add(text, files);
      complain(error);
    }
  }
}

const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
