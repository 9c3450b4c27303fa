// Product pictures and cards.
import { getBlob, sleep, UnavailableError } from "./api.js";
import { createElement, createText } from "./dom.js";
import { formatPrice, formatTitle } from "./format.js";
import { updateState } from "./store.js";

const RETRY_DELAY_MS = 3000;
const FRAME_ASPECT_RATIO = 0.7; // as in base.css
const MAX_CROP = 0.12;
const sampleContext = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

export function setImageBlob(image, blob) {
  const url = URL.createObjectURL(blob);
  for (const type of ["load", "error"]) {
    image.addEventListener(type, () => URL.revokeObjectURL(url), { once: true });
  }
  image.src = url;
}

/** Fetches `url` with the token, which a plain `src` would not send. Returns `image`. */
export function loadImage(image, url) {
  getBlob(url).then(
    (blob) => setImageBlob(image, blob),
    async (error) => {
      if (!(error instanceof UnavailableError)) return;
      await sleep(RETRY_DELAY_MS);
      if (image.isConnected) loadImage(image, url);
    },
  );
  return image;
}

/** An `img` that fills its frame: by a slight crop, or else by padding in its corner's colour. */
export function createPicture() {
  const image = createElement("img", { alt: "", className: "picture", draggable: false });
  image.addEventListener("load", () => {
    const aspectRatio = image.naturalWidth / image.naturalHeight;
    image.classList.toggle("cropped", Math.abs(aspectRatio / FRAME_ASPECT_RATIO - 1) < MAX_CROP);
    sampleContext.reset();
    sampleContext.drawImage(image, 0, 0, 8, 8, 0, 0, 1, 1);
    const [red, green, blue, alpha] = sampleContext.getImageData(0, 0, 1, 1).data;
    image.style.backgroundColor = `rgb(${red} ${green} ${blue} / ${alpha / 255})`;
  });
  return image;
}

export function createProductPicture({ id }) {
  return loadImage(createPicture(), `v1/photo?${new URLSearchParams({ id })}`);
}

export function createCard(onclick, picture, ...texts) {
  const frame = createElement("span", { className: "frame" }, picture);
  const button = createElement("button", { className: "card", onclick }, frame, ...texts);
  return createElement("li", {}, button);
}

/** `replaces` and `why` are those of a suggestion. */
export function createProductCard({ item, replaces, why }) {
  return createCard(
    () => updateState({ product: { item } }),
    createProductPicture(item),
    createText("role", replaces ? `Instead of your ${replaces}` : why && "To add"),
    createText("title", formatTitle(item)),
    createText("price", formatPrice(item)),
  );
}
