// The service's labels, the shop's branding and its featured products.
import { getJson, Resource } from "./api.js";
import { createElement, getElement, renderChildren } from "./dom.js";
import { updateState } from "./store.js";

const REFRESH_INTERVAL_MS = 60_000; // The service may reload its catalogue or restart.
let refreshCount = 0;

export const info = new Resource(() => getJson("info"));
export const featured = new Resource(() => getJson("featured").then(({ items }) => items));

export function renderShop() {
  info.load(refreshCount);
  featured.load(info.data?.catalog ? refreshCount : null);
  if (!info.data) return;
  const { shop } = info.data;
  renderChildren(getElement("brand"), shop, () => {
    document.title = shop.name || "Occasion";
    for (const [name, colour] of Object.entries(shop.colours)) {
      document.documentElement.style.setProperty(`--shop-${name}`, colour);
    }
    const logo = shop.logo && createElement("img", { alt: "", src: shop.logo });
    return [logo, document.title];
  });
}

setInterval(() => {
  refreshCount += 1;
  updateState();
}, REFRESH_INTERVAL_MS);
