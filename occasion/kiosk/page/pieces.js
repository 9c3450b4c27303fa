// "My pieces": an outfit of the shopper's photos and of products that they added.
import { formatError, postForm, Resource } from "./api.js";
import { createElement, createText, getElement, renderChildren, setTextOrHide } from "./dom.js";
import { capitalize, formatTitle } from "./format.js";
import { extendPresence } from "./presence.js";
import { createPicture, createProductPicture, setImageBlob } from "./products.js";
import { state, updateState } from "./store.js";

const MAX_PIECE_COUNT = 32;
const MAX_FILE_BYTES = 60 * 2 ** 20;
const PICKER_TIMEOUT_MS = 600_000;
const PHOTO_NAME_PATTERN = /^[^.].*\.(jpe?g|png|webp|avif|hei[cf]|gif|bmp|tiff?)$/i;
// A product replaces the earlier pieces that share one of its slots.
const CATEGORY_SLOTS = new Map([
  ...["top", "bottom", "outerwear", "shoes", "bag"].map((name) => [name, [name]]),
  ["all-body", ["top", "bottom"]],
]);
let pieceCount = 0;

/** A photo has `file`, and a product has `item`. `error` excludes it from requests. */
class Piece {
  key = pieceCount++;

  constructor(fields) {
    Object.assign(this, fields);
  }

  toJSON() {
    return this.key;
  }

  replaces(other) {
    const otherSlots = CATEGORY_SLOTS.get(other.category) ?? [];
    return (
      this.item && CATEGORY_SLOTS.get(this.category)?.some((slot) => otherSlots.includes(slot))
    );
  }
}

/** The pieces that are scored, with the product `addedItem` if one is given. */
export function selectOutfit(addedItem = null) {
  const pieces = state.pieces.filter(
    ({ error, item }) => !error && !(item && item.id === addedItem?.id),
  );
  if (addedItem)
    pieces.push(new Piece({ key: addedItem.id, item: addedItem, category: addedItem.category }));
  return pieces.reduce(
    (outfit, piece) => [...outfit.filter((earlier) => !piece.replaces(earlier)), piece],
    [],
  );
}

export function getOutfitFields(outfit) {
  return {
    images: outfit.flatMap(({ file }) => file ?? []),
    ids: outfit.flatMap(({ item }) => item?.id ?? []),
  };
}

export const advice = new Resource(async ({ outfit, choices }) => {
  const photos = outfit.filter(({ file }) => file);
  try {
    const response = await postForm("advice", { ...getOutfitFields(outfit), ...choices });
    photos.forEach((piece, index) => {
      const { name, category } = response.result.items[index];
      Object.assign(piece, { category, label: capitalize(name ?? "not clothing") });
      // The browser may be unable to decode the file itself, as with HEIC.
      piece.picture.src = `data:image/jpeg;base64,${response.pictures[index]}`;
    });
    return response;
  } catch (error) {
    // This changes selectOutfit(), so the next render requests the remaining pieces.
    const invalidPiece = [...photos, ...outfit.filter(({ item }) => item)][error.index];
    if (invalidPiece) invalidPiece.error = formatError(error);
    throw error;
  }
});

/** Copies the bytes, because a File becomes unreadable when it is deleted or changed on disk. */
async function readPhoto(source) {
  const piece = new Piece({ name: source.name, label: source.name, picture: createPicture() });
  if (source.size > MAX_FILE_BYTES) {
    piece.error = `${source.name} is too large. Choose a photo under ${MAX_FILE_BYTES >> 20} MB.`;
    return piece;
  }
  try {
    piece.file = new File([await source.arrayBuffer()], source.name, { type: source.type });
    setImageBlob(piece.picture, piece.file);
  } catch {
    piece.error = `${source.name} was moved or deleted. Choose it again.`;
  }
  return piece;
}

async function addFiles(files) {
  if (!files.length) return;
  const accepted = files.slice(0, Math.max(0, MAX_PIECE_COUNT - state.pieces.length));
  const photos = await Promise.all(accepted.map(readPhoto));
  extendPresence();
  updateState({
    mode: "pieces",
    pieces: [...state.pieces, ...photos],
    omittedFileCount: files.length - accepted.length,
    query: null,
    product: null,
  });
}

export function addProduct(item) {
  const name = formatTitle(item);
  const picture = createProductPicture(item);
  const piece = new Piece({ item, name, label: name, category: item.category, picture });
  const others = state.pieces.filter((other) => other.item?.id !== item.id);
  updateState({ mode: "pieces", pieces: [...others, piece], query: null, product: null });
}

function setPieces(pieces) {
  updateState({ pieces, omittedFileCount: 0 });
  if (!pieces.length) getElement("add-photos").focus();
}

function createTile(piece, isScored) {
  const className = piece.error ? "invalid" : isScored ? "" : "replaced";
  const removeButton = createElement("button", {
    className: "icon-button",
    ariaLabel: `Remove ${piece.name}`,
    onclick: () => setPieces(state.pieces.filter((other) => other !== piece)),
  });
  const error =
    piece.error && createElement("span", { className: "error", role: "alert" }, piece.error);
  const frame = createElement("span", { className: "frame" }, error || piece.picture, removeButton);
  const label = className === "replaced" ? `${piece.label}, set aside` : piece.label;
  return createElement("li", { className }, frame, createText("title", label));
}

export function renderPieces() {
  const { pieces, choices, omittedFileCount } = state;
  const outfit = selectOutfit();
  advice.load(state.mode === "pieces" && outfit.length ? { outfit, choices } : null);
  getElement("board").hidden = state.mode !== "pieces";
  getElement("clear-pieces").hidden = !pieces.length;
  const key = [outfit, pieces.map(({ key, label, error }) => [key, label, error])];
  renderChildren(getElement("pieces"), key, () => {
    return pieces.map((piece) => createTile(piece, outfit.includes(piece)));
  });
  const limitText = `An outfit has up to ${MAX_PIECE_COUNT} pieces, so we left out ${omittedFileCount}.`;
  setTextOrHide(
    getElement("board-hint"),
    pieces.length ? omittedFileCount && limitText : "Add a photo of each piece, or drop them here.",
  );
}

async function listDirectoryPhotos(directory) {
  const reader = directory.createReader();
  const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  const photos = entries.filter(({ name, isFile }) => isFile && PHOTO_NAME_PATTERN.test(name));
  return Promise.all(
    photos.map((entry) => new Promise((resolve, reject) => entry.file(resolve, reject))),
  );
}

async function handleDrop({ items }) {
  const fileLists = [...items]
    .filter(({ kind }) => kind === "file")
    .map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry?.isDirectory ? listDirectoryPhotos(entry).catch(() => []) : item.getAsFile();
    });
  addFiles((await Promise.all(fileLists)).flat());
}

getElement("add-photos").onclick = () => {
  getElement("files").click();
  extendPresence(PICKER_TIMEOUT_MS); // The page gets no events while the picker is open.
};
getElement("files").oncancel = () => extendPresence();
getElement("files").onchange = ({ target }) => {
  addFiles([...target.files]);
  target.value = "";
};
getElement("clear-pieces").onclick = () => setPieces([]);
for (const type of ["dragenter", "dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragenter" || type === "dragover");
    if (type === "drop") handleDrop(event.dataTransfer);
  });
}
