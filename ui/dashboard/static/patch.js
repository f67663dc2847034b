// Brings an element up to date in place, so that the focus, open folds and typed text stay.

import { keyOf as draftKey, restore } from "./drafts.js";
import { pageAddress } from "./location.js";

export function parse(html) {
  const { content } = Object.assign(document.createElement("template"), { innerHTML: html.trim() });
  return content;
}

export function patch(element, html) {
  patchChildren(element, parse(html));
  for (const link of element.querySelectorAll('a[href^="/?"]')) carryAlong(link);
  for (const widget of element.querySelectorAll("[data-mount]")) {
    widget.mounted ??= import(`./${widget.dataset.mount}.js`).then(({ mount }) => mount(widget));
  }
  restore(element);
  element.dispatchEvent(new Event("et:patched", { bubbles: true }));
}

/** Gives a link this tab's agent and thread, for when it is copied or opened in a new tab. */
export function carryAlong(link) {
  link.dataset.href ??= link.getAttribute("href");
  const { pathname, search } = pageAddress(link.dataset.href);
  link.href = pathname + search;
}

function keyOf(node) {
  const { key, mount, memory, thread } = node.dataset ?? {};
  const isForm = node.nodeName === "FORM";
  const name = isForm ? draftKey(node) : (node.getAttribute?.("name") ?? node.classList?.[0]);
  return `${node.nodeName} ${key ?? mount ?? memory ?? thread ?? name}`;
}

function patchChildren(parent, model) {
  const present = Map.groupBy(parent.childNodes, keyOf);
  const pairs = [...model.childNodes].map((wanted) => [present.get(keyOf(wanted))?.shift(), wanted]);
  for (const unused of [...present.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const [node, wanted] of pairs) {
    if (node && node === next) next = next.nextSibling;
    else parent.insertBefore(node ?? wanted, next);
    if (node) patchNode(node, wanted);
  }
}

function patchNode(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return;
  }
  const isFilledLater = wanted.matches("[data-loaded]:empty") && node.closest("details[data-load]");
  if (node.mounted || isFilledLater) return;
  const isUntouched = node.matches("textarea, input:not([type=file])") && node.value === node.defaultValue;
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    if (name === "open" || name === "aria-busy" || (name === "disabled" && node.dataset.row)) continue;
    const value = wanted.getAttribute(name);
    if (value === null) node.removeAttribute(name);
    else if (value !== node.getAttribute(name)) node.setAttribute(name, value);
  }
  patchChildren(node, wanted);
  if (isUntouched && node.value !== node.defaultValue) node.value = node.defaultValue;
}
