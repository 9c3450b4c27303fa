// The product dialog: the details, the product with the shopper's outfit, and looks around it.
import { getDepartment } from "./answer.js";
import { formatError, postForm, Resource } from "./api.js";
import {
  createElement,
  createText,
  getElement,
  renderChildren,
  setDialogOpen,
  setText,
  setTextOrHide,
} from "./dom.js";
import {
  capitalize,
  formatLabel,
  formatList,
  formatPrice,
  formatTitle,
  formatTotal,
  splitCell,
} from "./format.js";
import { addProduct, getOutfitFields, selectOutfit } from "./pieces.js";
import { createProductCard, createProductPicture, loadImage } from "./products.js";
import { state, updateState } from "./store.js";

const LOOK_COUNT = 3;

const piecesTrial = new Resource(({ outfit, occasion, weather }) => {
  return postForm("score", { ...getOutfitFields(outfit), occasion, weather });
});

async function fetchLooks(fields) {
  try {
    return await postForm("complete", { ...fields, top: LOOK_COUNT });
  } catch (error) {
    if (error.code === "no-look") return [];
    throw error;
  }
}

const looks = new Resource(async ({ occasion, weather, ...fields }) => {
  const list = await fetchLooks({ ...fields, occasion, weather });
  if (list.length || !(occasion || weather)) return { list, isFallback: false };
  return { list: await fetchLooks(fields), isFallback: true };
});

function createSizeList({ size, sold_out_sizes: soldOutSizes }) {
  const sizes = [
    ...splitCell(size).map((name) => createText("", name, "li")),
    ...splitCell(soldOutSizes).map((name) => createText("sold-out", `${name} sold out`, "li")),
  ];
  return sizes.length && createElement("ul", { className: "sizes", ariaLabel: "Sizes" }, ...sizes);
}

function createFacts({ item }) {
  const { brand, description, colour, material } = item.attributes;
  const title = formatTitle(item);
  const facts = [splitCell(colour).join(", "), material, `No. ${item.id}`].filter(Boolean);
  return [
    createText("eyebrow", brand, "p"),
    createElement("h2", { id: "product-title" }, title),
    createText("price", formatPrice(item), "p"),
    createSizeList(item.attributes),
    description && capitalize(description) !== title && createText("description", description, "p"),
    createText("facts", facts.map(capitalize).join(" · "), "p"),
  ];
}

/** CSS shows the link on a phone, and the QR code on a kiosk, which must stay on this page. */
function createLinks({ id, attributes: { link } }) {
  if (!/^https?:\/\//i.test(link ?? "")) return [];
  const code = createElement("img", { alt: "QR code for this product's page" });
  const anchor = { className: "button", href: link, target: "_blank", rel: "noreferrer" };
  return [
    createElement("a", anchor, "View in the online shop"),
    createElement("p", {}, loadImage(code, `v1/qr?${new URLSearchParams({ id })}`), "Scan to buy"),
  ];
}

const formatReplaced = (names) => (names.length ? `Instead of your ${formatList(names)}.` : "");

/** Returns [title, answer, detail], or [] if the shopper has no outfit to try `item` with. */
function getTrialTexts({ item, error }) {
  const { reply, mode, choices } = state;
  if (mode === "pieces") {
    const outfit = selectOutfit(item);
    piecesTrial.load(outfit.length > 1 ? { outfit, ...choices } : null);
    if (outfit.length < 2) return [];
    const replaced = selectOutfit().filter(
      (piece) => !outfit.includes(piece) && piece.item?.id !== item.id,
    );
    const answer = piecesTrial.error
      ? formatError(piecesTrial.error)
      : piecesTrial.currentData?.answer;
    const names = replaced.map(({ label }) => label.toLowerCase());
    return ["With your pieces", answer ?? "One moment…", formatReplaced(names)];
  }
  const title = "With what you are wearing";
  if (error) return [title, formatError(error)];
  if (state.cameraStatus !== "running" || state.mirrorError) return [];
  if (reply?.state !== "ready")
    return [title, "Step back from the mirror to try this with your outfit."];
  if (reply.trialId !== item.id) return [title, "One moment…"];
  if (!reply.trial) return [];
  const { result, replaces, change } = reply.trial;
  return [title, result.answer, `${formatReplaced(replaces)} ${change?.text ?? ""}`];
}

function createLook({ items, result, total }, index, productId) {
  const others = items.filter(({ id }) => id !== productId);
  const examplePrice = others[0]?.attributes.price;
  const occasion = looks.data.isFallback
    ? result.occasion
    : (state.choices.occasion ?? result.occasion);
  const heading = createElement(
    "p",
    {},
    createText("eyebrow", occasion ? `${index + 1} · ${formatLabel(occasion)}` : `${index + 1}`),
    total != null && examplePrice && createText("", `${formatTotal(total, examplePrice)} in all`),
  );
  const cards = others.map((item) => createProductCard({ item }));
  return createElement("li", { className: "look" }, heading, createElement("ul", {}, ...cards));
}

function renderLooks(item) {
  const { list = [], isFallback } = looks.currentData ?? {};
  let status = isFallback ? "None fits your choices, so here are other ways to wear it." : "";
  if (!list.length)
    status = looks.isLoading ? "Putting looks together…" : "We have no look for this piece yet.";
  setTextOrHide(getElement("looks-status"), looks.error ? formatError(looks.error) : status);
  renderChildren(getElement("looks"), [item?.id, list], () =>
    list.map((look, index) => createLook(look, index, item.id)),
  );
}

export function renderProductDialog() {
  const { product, choices } = state;
  const item = product?.item;
  // A product's own department takes precedence over the shopper's.
  const department = ["men", "women"].includes(item?.department) ? null : getDepartment();
  looks.load(product && { ...choices, department, ids: item.id });
  if (!product) piecesTrial.load(null);
  const key = item?.id ?? null;
  renderChildren(getElement("product-facts"), key, () => (product ? createFacts(product) : []));
  renderChildren(getElement("product-link"), key, () => (product ? createLinks(item) : []));
  renderChildren(getElement("product-picture"), key, () => {
    getElement("product-body").scrollTo(0, 0);
    getElement("close-product").focus(); // A look's card loses the focus when it is replaced.
    return [product && createProductPicture(item)];
  });
  const [title, answer, detail] = product ? getTrialTexts(product) : [];
  getElement("trial").hidden = !title;
  setText(getElement("trial-title"), title);
  setText(getElement("trial-answer"), answer);
  setText(getElement("trial-detail"), detail?.trim());
  renderLooks(item);
  setDialogOpen(getElement("product"), Boolean(product));
}

const closeProduct = () => updateState({ product: null });
getElement("close-product").onclick = closeProduct;
getElement("product").oncancel = closeProduct;
getElement("product").onclick = ({ target, currentTarget }) => {
  if (target === currentTarget) closeProduct(); // the backdrop
};
getElement("add-product").onclick = () => addProduct(state.product.item);
