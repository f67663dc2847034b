// Keeps what is typed into any form in the browser's storage, until it is sent or cancelled.
//
// A draft is { source, erasures, fields }: the route that drew its form, the count of erasures
// when it was last checked, and for each changed field its `value` and the `base` it began as.

import { agent, request, textAt } from "./location.js";

const PREFIX = "et-draft ";
const FORMS = "form:is([data-post], [data-draft]):not([data-no-draft])";
const FIELDS = `:is(textarea, select, input:not([type=password], [type=file], [type=hidden]),
  [data-kept])[name]:not([data-no-draft], [data-no-draft] *)`;
/** A line that has this share of an erased line's words is that line, touched up. */
const ALIKE = 0.6;
const FOLLOW_MILLISECONDS = 600;

let erasures;

export function keyOf(form) {
  const id = form.querySelector("input[type=hidden][name=id]")?.value ?? "";
  return `${PREFIX}${agent()} ${form.dataset.draft ?? `${form.dataset.post} ${id}`}`;
}

const read = (key) => JSON.parse(localStorage.getItem(key));
const savedKeys = (start) => Object.keys(localStorage).filter((key) => key.startsWith(start));
const ownKeys = () => savedKeys(`${PREFIX}${agent()} `);
const formsIn = (root) => [...root.querySelectorAll(FORMS)];

function write(key, draft) {
  const isChanged = Object.values(draft?.fields ?? {}).some(({ value, base }) => value !== base);
  if (isChanged) localStorage.setItem(key, JSON.stringify(draft));
  else localStorage.removeItem(key);
}

const isTick = (field) => field.matches("[type=checkbox], [type=radio]");
const valueOf = (field) => (isTick(field) ? field.checked : field.value);

function baseOf(field) {
  if (isTick(field)) return field.defaultChecked;
  if (!field.matches("select")) return field.defaultValue.replaceAll("\r\n", "\n");
  return (field.querySelector("[selected]") ?? field.options[0])?.value;
}

function fieldsOf(form) {
  const named = (field) => [isTick(field) ? `${field.name}=${field.value}` : field.name, field];
  return new Map([...form.querySelectorAll(FIELDS)].map(named));
}

/** Forms whose text is too much for the browser's storage. */
const unsaved = new Set();
addEventListener("beforeunload", (event) => {
  if ([...unsaved].some((form) => form.isConnected)) event.preventDefault();
});

export function save(form) {
  const key = keyOf(form);
  const source = form.closest("[data-source]")?.dataset.source;
  const before = read(key) ?? { erasures, fields: {} };
  const fields = {};
  for (const [name, field] of fieldsOf(form)) {
    const [value, base] = [valueOf(field), before.fields[name]?.base ?? baseOf(field)];
    if (value !== base || "kept" in field.dataset) fields[name] = { value, base };
  }
  try {
    write(key, { ...before, source, fields });
    unsaved.delete(form);
  } catch {
    localStorage.removeItem(key);
    unsaved.add(form);
  }
}

/** Makes the form show its draft, or else what it was drawn with. */
export function fill(form) {
  const fields = read(keyOf(form))?.fields ?? {};
  for (const [name, field] of fieldsOf(form)) {
    const value = fields[name]?.value ?? baseOf(field);
    if (value !== valueOf(field)) field[isTick(field) ? "checked" : "value"] = value;
  }
  form.dispatchEvent(new Event("et:filled"));
}

/** Fills the forms that have a draft, and unfolds those that were not there before. */
export function restore(root) {
  for (const form of formsIn(root)) {
    const key = keyOf(form);
    const isNew = form.seenAs !== key;
    form.seenAs = key;
    if (!read(key)) continue;
    fill(form);
    for (let fold = form; isNew && (fold = fold.parentElement.closest("details")); ) fold.open = true;
  }
}

export const hasDraftFrom = (source) => ownKeys().some((key) => read(key).source === source);
export function move(form, draft) {
  localStorage.removeItem(keyOf(form));
  form.dataset.draft = draft;
  save(form);
}
export const dropAll = () => savedKeys(PREFIX).forEach((key) => localStorage.removeItem(key));

function show(key) {
  for (const form of formsIn(document)) if (keyOf(form) === key) fill(form);
}

/** Takes what has been erased out of the drafts. `count` is how many erasures there have been. */
export async function sift(count) {
  erasures = count;
  for (const key of ownKeys().filter((each) => read(each).erasures !== count)) {
    const redrawn = await fieldsAt(read(key), key);
    const cleaned = await withoutPhrases(read(key));
    const draft = read(key);
    if (!draft) continue;
    const typed = Object.values(draft.fields).filter(isText);
    if (!typed.every(({ value }) => cleaned.has(value))) return sift(count); // It has grown meanwhile.
    for (const [name, saved] of Object.entries(draft.fields)) {
      const field = redrawn?.get(name);
      if (!isText(saved)) continue;
      if (!isEdit(saved)) saved.value = cleaned.get(saved.value);
      else if (!field) delete draft.fields[name];
      else if ("kept" in field.dataset) saved.value = saved.base = field.value;
      else if (!field.matches("select")) rebase(saved, cleaned.get(saved.value), baseOf(field));
    }
    write(key, { ...draft, erasures: count });
    show(key);
  }
}

const isText = ({ base }) => typeof base === "string";
const isEdit = (saved) => isText(saved) && saved.base !== "";

/** For each text of a draft, that text with a blank for every phrase that has been erased. */
async function withoutPhrases(draft) {
  const texts = Object.values(draft?.fields ?? {}).filter(isText).map(({ value }) => value);
  const body = JSON.stringify({ texts, erasures: draft?.erasures ?? erasures });
  const headers = { "Content-Type": "application/json" };
  const cleaned = await (await request("/ui/drafts/sift", { method: "POST", body, headers })).json();
  return new Map(texts.map((text, at) => [text, cleaned[at]]));
}

/** The fields of a draft's form as the server draws it now, unless it is gone. */
async function fieldsAt(draft, key) {
  if (!draft?.source || !Object.values(draft.fields).some(isEdit)) return null;
  const html = await textAt(draft.source).catch((error) => (error.status < 500 ? "" : Promise.reject(error)));
  const { content } = Object.assign(document.createElement("template"), { innerHTML: html });
  const form = formsIn(content).find((each) => keyOf(each) === key);
  return form && fieldsOf(form);
}

const wordsOf = (line) => new Set(line.toLowerCase().match(/[\p{L}\p{N}]+/gu));

/** Drops from an edit the lines that the stored text has lost, also where they were touched up. */
function rebase(saved, edited, base) {
  const stored = new Set(base.split("\n"));
  const lost = saved.base.split("\n").filter((line) => line.trim() && !stored.has(line));
  const isLost = (line) =>
    lost.some((gone) => {
      const [words, typed] = [wordsOf(gone), wordsOf(line)];
      const shared = [...words].filter((word) => typed.has(word));
      return line === gone || shared.length / words.size >= ALIKE;
    });
  const lines = edited.split("\n").filter((line) => stored.has(line) || !isLost(line));
  Object.assign(saved, { base, value: lines.length ? lines.join("\n") : base });
}

document.addEventListener("input", ({ target }) => target.form?.matches(FORMS) && save(target.form));
document.addEventListener("reset", ({ target }) => {
  localStorage.removeItem(keyOf(target));
  unsaved.delete(target);
});
document.addEventListener("et:signed-out", dropAll);
// Another tab has typed, sent or cancelled. This one follows in a pause, so as not to slow it.
const changedElsewhere = new Set();
let following;
function catchUp() {
  changedElsewhere.forEach(show);
  changedElsewhere.clear();
}
addEventListener("storage", ({ key }) => {
  if (!key?.startsWith(PREFIX)) return;
  changedElsewhere.add(key);
  clearTimeout(following);
  following = setTimeout(catchUp, FOLLOW_MILLISECONDS);
});
addEventListener("focus", catchUp);
