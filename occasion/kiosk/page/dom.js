// DOM helpers. Text from the service or from a user is only ever set as text, never as HTML.
const renderedKeys = new WeakMap();

export const getElement = (id) => document.getElementById(id);

/** Falsy `children` are omitted. */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

/** Returns null for an empty `text`. */
export function createText(className, text, tag = "span") {
  return text ? createElement(tag, { className }, text) : null;
}

export function setText(element, text) {
  // Assigning the same text again would make a screen reader repeat it.
  if (element.textContent !== (text || "")) element.textContent = text || "";
}

export function setTextOrHide(element, text) {
  element.hidden = !text;
  setText(element, text);
}

export function setDialogOpen(dialog, isOpen) {
  if (isOpen === dialog.open) return;
  if (isOpen) dialog.showModal();
  else dialog.close();
}

/** Replaces the children if the JSON of `key` changed, and keeps the focused button's index. */
export function renderChildren(parent, key, createChildren) {
  const serializedKey = JSON.stringify(key);
  if (renderedKeys.get(parent) === serializedKey) return;
  renderedKeys.set(parent, serializedKey);
  const listButtons = () => [...parent.querySelectorAll("button")];
  const focusIndex = listButtons().indexOf(document.activeElement);
  parent.replaceChildren(...createChildren().filter(Boolean));
  parent.scrollTo(0, 0);
  if (focusIndex >= 0) (listButtons()[focusIndex] ?? listButtons().at(-1))?.focus();
}
