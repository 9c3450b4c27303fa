// The search dialog. Closing it discards the search, so it never hides an outfit's suggestions.
import { formatError, postForm, Resource } from "./api.js";
import { createElement, getElement, renderChildren, setDialogOpen, setText } from "./dom.js";
import { capitalize } from "./format.js";
import { createProductCard } from "./products.js";
import { featured } from "./shop.js";
import { state, updateState } from "./store.js";

const RESULT_COUNT = 24;
const SHORTCUT_COUNT = 10;

const matches = new Resource((fields) => postForm("search", { ...fields, top: RESULT_COUNT }));

function getStatusText() {
  if (matches.error) return formatError(matches.error);
  if (matches.isLoading) return "Searching…";
  // The notes name corrected and ignored words, and say so if nothing matches.
  return matches.data?.notes.map(({ text }) => text).join(" ");
}

/** A shortcut searches without a keyboard, which a kiosk may lack. */
function createShortcut(kind) {
  const onclick = () => {
    getElement("query").value = kind;
    updateState({ query: kind });
  };
  return createElement("button", { className: "button", onclick }, capitalize(kind));
}

export function renderSearch() {
  const { query, choices } = state;
  const isOpen = query !== null;
  matches.load(query ? { query, ...choices } : null);
  setDialogOpen(getElement("search"), isOpen);
  if (!isOpen) getElement("query").value = "";
  const featuredItems = (isOpen && featured.data) || [];
  const kinds = [...new Set(featuredItems.flatMap(({ kind }) => kind ?? []))].slice(
    0,
    SHORTCUT_COUNT,
  );
  renderChildren(getElement("search-shortcuts"), kinds, () => kinds.map(createShortcut));
  setText(getElement("search-status"), getStatusText());
  const items = query ? (matches.currentData?.items ?? []) : featuredItems;
  const key = items.map(({ id }) => id);
  renderChildren(getElement("search-results"), key, () =>
    items.map((item) => createProductCard({ item })),
  );
}

const closeSearch = () => updateState({ query: null });
getElement("open-search").onclick = () => updateState({ query: "" });
getElement("close-search").onclick = closeSearch;
getElement("search").oncancel = closeSearch;
getElement("search-form").onsubmit = (event) => {
  event.preventDefault();
  updateState({ query: getElement("query").value.trim() });
};
getElement("query").oninput = ({ target }) => {
  if (!target.value) updateState({ query: "" });
};
