// Renders the answer, the choices and the product list, for the outfit of either mode.
import { formatError } from "./api.js";
import { createElement, createText, getElement, renderChildren, setText } from "./dom.js";
import { formatLabel, formatPercent } from "./format.js";
import { advice } from "./pieces.js";
import { activity } from "./presence.js";
import { createCard, createProductCard, createProductPicture } from "./products.js";
import { featured, info } from "./shop.js";
import { setChoice, state } from "./store.js";

const CAROUSEL_INTERVAL_MS = 5000;
const CAROUSEL_PAUSE_MS = 15_000;
const MIRROR_PROMPTS = {
  nobody: [
    "Step in, and see what suits the occasion.",
    "Stand back until the mirror sees you from head to toe.",
  ],
  "step-back": ["Please step back a little.", "The mirror needs to see more of your outfit."],
  looking: ["One moment…", "Looking at your outfit."],
};
const PHOTO_NOTE_TEXTS = new Map([
  ["no-garment", "A photo that shows no clothing was left out."],
  ["repeated", "The same photo counts once."],
  ["looks-worn", "One photo shows a whole person. For a whole outfit, use the mirror."],
]);

/** The current mode's advice in one shape, or null if there is none. */
function getAdvice() {
  if (state.mode === "mirror") {
    const { reply } = state;
    if (reply?.state !== "ready") return null;
    return { ...reply, text: reply.advice_text, needsDepartment: reply.needs_department };
  }
  const { data, error } = advice;
  if (!data || error) return null;
  return {
    ...data,
    needsDepartment: data.notes?.some(({ code }) => code === "unknown-department"),
  };
}

export const getDepartment = () => state.choices.department ?? getAdvice()?.department ?? null;

function formatResult({ answer, reasons, notes }) {
  // The answer quotes a reason without its capital and its full stop.
  const quoted = reasons.filter(({ text }) => answer.includes(text.slice(1, -1)));
  const otherReason = reasons.find(
    ({ items }) => !quoted.some((other) => other.items[0] === items[0]),
  );
  const noteTexts =
    state.mode === "pieces" ? notes.map(({ code }) => PHOTO_NOTE_TEXTS.get(code)) : [];
  return [answer, [...new Set([otherReason?.text, ...noteTexts])].filter(Boolean).join(" ")];
}

/** Returns [headline, detail]. */
function getMessage(result) {
  if (result) return formatResult(result);
  const isMirror = state.mode === "mirror";
  const mirrorError = state.cameraStatus === "running" ? state.mirrorError : null;
  const error = (isMirror ? mirrorError : advice.error) ?? info.error;
  if (error)
    return [error.code ? "That didn't quite work." : "One moment, please.", formatError(error)];
  if (!info.data || advice.isLoading) return ["One moment…", ""];
  if (!isMirror)
    return [
      "What are you thinking of wearing?",
      "Put a few pieces together, and see if they work.",
    ];
  if (["running", "starting"].includes(state.cameraStatus))
    return MIRROR_PROMPTS[state.reply?.state ?? "nobody"];
  return ["Let's find your look.", "Add photos under My pieces to see how they go together."];
}

function renderChoiceGroup(kind, names, result) {
  const group = getElement(`${kind}s`);
  const createButton = (value) =>
    createElement(
      "button",
      { value, onclick: () => setChoice(kind, state.choices[kind] === value ? null : value) },
      createText("name", formatLabel(value)),
      kind === "occasion" && createElement("span", { className: "percent" }),
    );
  renderChildren(group, names, () => names.map(createButton));
  for (const button of group.children) {
    const isChosen = button.value === state.choices[kind];
    button.ariaPressed = String(isChosen);
    if (kind !== "occasion") continue;
    const probability = result?.suits[button.value];
    const percent = probability == null ? "" : formatPercent(probability);
    button.style.setProperty("--percent", percent || "0%");
    setText(button.lastChild, percent);
  }
}

function renderDressCodes(names) {
  const select = getElement("dress-codes");
  select.hidden = !names.length;
  renderChildren(select, names, () => [
    new Option("Dress code", ""),
    ...names.map((name) => new Option(formatLabel(name), name)),
  ]);
  const value = names.includes(state.choices.occasion) ? state.choices.occasion : "";
  if (select.value !== value) select.value = value;
}

function renderChange(change) {
  getElement("change").hidden = !change;
  getElement("change").dataset.direction = change?.direction ?? "";
  setText(getElement("change-text"), change?.text);
  setText(
    getElement("change-values"),
    change && `From ${formatPercent(change.before)} to ${formatPercent(change.after)}`,
  );
}

function createDepartmentCard(department) {
  const example = featured.data?.find((item) => item.department === department);
  return createCard(
    () => setChoice("department", department),
    example && createProductPicture(example),
    createText("department", formatLabel(department)),
  );
}

function renderProducts(currentAdvice) {
  const [title, list] = [getElement("collection-title"), getElement("products")];
  if (currentAdvice?.needsDepartment) {
    setText(title, "Womenswear or menswear?");
    const departments = ["women", "men"];
    renderChildren(list, [departments, featured.data?.length], () =>
      departments.map(createDepartmentCard),
    );
    return;
  }
  let offers = currentAdvice?.suggestions ?? [];
  if (offers.length) {
    setText(title, currentAdvice.text ?? "Chosen for you");
  } else {
    setText(
      title,
      currentAdvice?.text ? `${currentAdvice.text} More from the collection:` : "In store now",
    );
    const excludedDepartment = { men: "women", women: "men" }[getDepartment()];
    offers = (featured.data ?? [])
      .filter(({ department }) => department !== excludedDepartment)
      .map((item) => ({ item }));
  }
  const key = offers.map(({ item, replaces, why }) => [item.id, item.attributes, replaces, !why]);
  renderChildren(list, key, () => offers.map(createProductCard));
}

export function renderAnswer() {
  const currentAdvice = getAdvice();
  const [headline, detail] = getMessage(currentAdvice?.result);
  setText(getElement("headline"), headline);
  setText(getElement("detail"), currentAdvice?.change ? "" : detail);
  renderChange(currentAdvice?.change);
  getElement("headline").style.setProperty("--length", headline.length);
  getElement("answer").ariaBusy = String(Boolean(currentAdvice) && advice.isLoading);
  getElement("choices").hidden = !info.data;
  getElement("collection").hidden = !info.data?.catalog;
  if (!info.data) return;
  const { occasions, dress_codes: dressCodes, weathers, departments } = info.data;
  renderChoiceGroup("occasion", occasions, currentAdvice?.result);
  renderDressCodes(dressCodes);
  renderChoiceGroup("weather", weathers);
  renderChoiceGroup("department", departments);
  renderProducts(currentAdvice);
}

function advanceCarousel() {
  const isIdle = performance.now() - activity.lastEventTime > CAROUSEL_PAUSE_MS;
  if (!isIdle || getAdvice() || matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  const list = getElement("products");
  const isAtEnd = list.scrollLeft + list.clientWidth >= list.scrollWidth - 1;
  const left = isAtEnd ? 0 : list.scrollLeft + list.firstChild.offsetWidth;
  list.scrollTo({ left, behavior: "smooth" });
}

// `input` precedes `change`, and a render between the two would restore the old value.
getElement("dress-codes").oninput = ({ target }) => setChoice("occasion", target.value || null);
setInterval(advanceCarousel, CAROUSEL_INTERVAL_MS);
