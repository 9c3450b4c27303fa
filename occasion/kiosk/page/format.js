// Formats the service's values for shoppers.
const LABELS = {
  "cocktail party": "cocktail",
  "wedding guest": "wedding",
  dating: "date",
  men: "menswear",
  women: "womenswear",
};

export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const formatLabel = (name) => capitalize(Object.hasOwn(LABELS, name) ? LABELS[name] : name);
export const formatList = (names) => new Intl.ListFormat("en-GB").format(names);
export const splitCell = (cell) => (cell ? cell.split(/\s*\|\s*|,\s+/) : []);

/** Rounds down, so that 50% never stands beside an answer that says "could do". */
export const formatPercent = (probability) => `${Math.floor(100 * probability)}%`;

export function formatTitle({ attributes, name, id }) {
  return capitalize(attributes.title ?? attributes.description ?? name ?? id);
}

/** Localizes a price such as "19.99 EUR". Any other spelling is the shop's own, and is kept. */
function localizePrice(price) {
  const [, amount, currency] = price.match(/^(\d+(?:\.\d\d?)?) ([A-Z]{3})$/) ?? [];
  if (!currency) return price;
  const options = { style: "currency", currency, trailingZeroDisplay: "stripIfInteger" };
  return new Intl.NumberFormat(undefined, options).format(amount);
}

export function formatPrice({ attributes: { price, size_prices: sizePrices } }) {
  return price && `${sizePrices ? "from " : ""}${localizePrice(price)}`;
}

/** Formats the number `total` with the currency of `examplePrice`. */
export function formatTotal(total, examplePrice) {
  return localizePrice(examplePrice.replace(/\d(?:[\d.,'\s]*\d)?/, total.toFixed(2)));
}
