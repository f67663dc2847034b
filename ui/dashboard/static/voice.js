// Hold to talk, and hear the reply as it comes.

import { complain, say } from "./controls.js";
import { address, request } from "./location.js";

/** A shorter press is a tap, which records until the next one. */
const HOLD_MILLISECONDS = 500;

/** Plays the sentences that a route streams, one after another. */
export class Speaker {
  constructor(onChange) {
    this.onChange = onChange;
    document.addEventListener("click", ({ target }) => {
      const id = target.closest("[data-read]")?.dataset.read;
      if (id !== undefined) this.play(request(address("/ui/voice/read", { id }), { method: "POST" })).catch(complain);
    });
    document.addEventListener("keydown", ({ key }) => key === "Escape" && this.stop());
    for (const news of ["et:erased", "et:moved"]) document.addEventListener(news, () => this.stop());
  }

  get isSpeaking() {
    return Boolean(this.speech);
  }

  /** Browsers let sound begin only within a press. */
  unlock() {
    (this.audio ??= new AudioContext()).resume();
  }

  /** Speaks the answer to a request. It throws only if the request itself fails. */
  async play(answer) {
    this.stop();
    this.unlock();
    const speech = (this.speech = { output: new GainNode(this.audio) });
    speech.output.connect(this.audio.destination);
    this.onChange();
    try {
      speech.reader = (await answer).body.pipeThrough(new TextDecoderStream()).getReader();
      if (this.speech !== speech) return;
      // Or an iPhone's silent switch would mute it.
      if (navigator.audioSession) navigator.audioSession.type = "playback";
      await this.speak(speech).catch(complain);
    } finally {
      speech.reader?.cancel().catch(() => {});
      if (this.speech === speech) this.stop();
    }
  }

  async speak(speech) {
    let [freeAt, ended] = [0, null];
    for await (const { sound, error, stopped } of jsonLines(speech.reader)) {
      if (stopped || this.speech !== speech) return;
      if (error) throw new Error(error);
      const bytes = Uint8Array.from(atob(sound), (letter) => letter.charCodeAt(0));
      const buffer = await this.audio.decodeAudioData(bytes.buffer);
      const source = new AudioBufferSourceNode(this.audio, { buffer });
      ended = new Promise((resume) => (source.onended = resume));
      source.connect(speech.output);
      source.start((freeAt = Math.max(freeAt, this.audio.currentTime)));
      freeAt += buffer.duration;
    }
    await ended;
  }

  stop() {
    if (!this.speech) return;
    this.speech.output.disconnect();
    this.speech.reader?.cancel().catch(() => {});
    this.speech = null;
    if (navigator.audioSession) navigator.audioSession.type = "auto";
    this.onChange();
  }
}

async function* jsonLines(reader) {
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

/** The microphone's button. What is said while it is held is sent; after a tap it is attached. */
export class Microphone {
  constructor(button, speaker, attach) {
    Object.assign(this, { button, speaker, attach });
    button.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      button.setPointerCapture(event.pointerId);
      this.press();
    });
    button.addEventListener("pointerup", () => this.release());
    button.addEventListener("contextmenu", (event) => event.preventDefault());
    // Enter and screen readers give a click with no press.
    button.addEventListener("click", ({ detail }) => detail || (this.press(), this.release()));
    document.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.finish(() => {});
      const isOurs = event.ctrlKey || event.target === button || this.isHeld;
      if (event.code !== "Space" || !isOurs || !button.offsetParent) return;
      event.preventDefault();
      if (!event.repeat) this.press();
    });
    document.addEventListener("keyup", (event) => {
      if (event.code !== "Space" || !this.isHeld) return;
      event.preventDefault();
      this.release();
    });
    // The end of the hold would not be seen.
    const keep = () => this.isHeld && this.recording?.since && this.finish(attach);
    button.addEventListener("pointercancel", keep);
    addEventListener("blur", keep);
  }

  press() {
    if (this.recording) return this.finish(this.attach);
    this.speaker.stop();
    this.speaker.unlock();
    this.isHeld = true;
    const recording = (this.recording = {});
    this.start(recording).catch((error) => {
      this.recording = null;
      complain(error);
    });
  }

  release() {
    const since = this.isHeld && this.recording?.since;
    this.isHeld = false;
    if (since && performance.now() - since > HOLD_MILLISECONDS) this.finish((file) => this.send(file));
    else if (this.recording) say("Recording. Press again to attach it.");
  }

  async start(recording) {
    if (!navigator.mediaDevices) throw new Error("Recording needs HTTPS, or localhost.");
    const input = await navigator.mediaDevices.getUserMedia({ audio: true }).catch(() => {
      throw new Error("The microphone is missing or blocked. Allow it in the browser's settings for this site.");
    });
    const close = () => input.getTracks().forEach((track) => track.stop());
    if (this.recording !== recording) return close();
    recording.recorder = new MediaRecorder(input);
    recording.recorder.ondataavailable = ({ data }) => {
      close();
      if (this.recording === recording) this.finish(this.attach); // The microphone was unplugged.
      const ending = data.type.includes("mp4") ? "m4a" : data.type.includes("ogg") ? "ogg" : "webm";
      recording.use(new File([data], `voice.${ending}`, { type: data.type }));
    };
    recording.recorder.start();
    recording.since = performance.now();
    this.button.ariaPressed = "true";
  }

  finish(use) {
    if (!this.recording) return;
    this.recording.use = use;
    this.recording.recorder?.stop();
    this.recording = null;
    this.button.ariaPressed = "false";
  }

  send(file) {
    const sending = request(address("/ui/voice/talk", { name: file.name }), { method: "POST", body: file });
    this.speaker.play(sending).catch((error) => {
      this.attach(file);
      complain(error);
    });
  }
}
