// Renders what lies over the camera's picture: garment tags, the followed person and captions.
import { openCamera } from "./camera.js";
import { createElement, createText, getElement, setText, setTextOrHide } from "./dom.js";
import { capitalize, formatLabel } from "./format.js";
import { setChoice, state } from "./store.js";

const CAMERA_NOTICES = {
  prompting: [
    "Please allow the camera",
    "Choose Allow in the browser's message, next to the address bar.",
  ],
  blocked: [
    "The camera is blocked",
    "Allow the camera in this site's settings, next to the address bar.",
  ],
  busy: ["The camera is busy", "Close the program that is using it."],
  missing: ["No camera was found", "Connect a camera, or try your own photos under My pieces."],
  unplugged: ["The camera was unplugged", "Please ask a member of staff to connect it again."],
  frozen: [
    "The camera has stopped",
    "We are trying to restart it. If this lasts, please ask a member of staff.",
  ],
  insecure: ["The camera needs a secure address", "Open this page over HTTPS, or on localhost."],
};
// One box may span several such pieces, so its centre need not be on any of them.
const UNTAGGED_CATEGORIES = ["accessory", "jewellery"];
// Notes with other codes are for the operator. Null stands for the service's own text.
const NOTE_TEXTS = new Map([
  ["no-colour", null],
  ["missing-shoes", "Your shoes are out of view."],
  ["missing-bottom", "Step back to show the whole outfit."],
  ["single-garment", "Only one piece is in view."],
  ["no-worn-verdict", "This mirror tells the occasion only."],
]);

/** Converts a box in frame pixels to percentages of the displayed, mirrored picture. */
function getDisplayBox([left, top, right, bottom], { width, height }) {
  return {
    left: 100 - (100 * right) / width,
    top: (100 * top) / height,
    width: (100 * (right - left)) / width,
    height: (100 * (bottom - top)) / height,
  };
}

function renderFollowedPerson(reply) {
  const marker = getElement("followed");
  marker.hidden = !(reply?.person && reply.others.length);
  if (marker.hidden) return;
  for (const [name, value] of Object.entries(getDisplayBox(reply.person, reply))) {
    marker.style[name] = `${value}%`;
  }
}

/** Each tag is a label at the picture's edge, with a line to its garment. Elements are reused. */
function renderGarmentTags(reply, result) {
  const list = getElement("garment-tags");
  const items = result?.items ?? [];
  while (list.children.length > items.length) list.lastChild.remove();
  items.forEach((item, index) => {
    const tag =
      list.children[index] ?? list.appendChild(createElement("li", {}, createText("", " ")));
    tag.hidden =
      !item.box || UNTAGGED_CATEGORIES.includes(item.category) || reply.others.length > 0;
    if (tag.hidden) return;
    const { left, top, width, height } = getDisplayBox(item.box, reply);
    const isOnRight = left + width < 40 || (left < 60 && index % 2 === 1);
    tag.classList.toggle("right", isOnRight);
    tag.classList.toggle("flagged", result.reasons[0]?.items[0] === index);
    tag.style.top = `${top + height / 2}%`;
    tag.style.width = `${(isOnRight ? 100 - left - width : left) + 0.3 * width}%`;
    setText(tag.firstChild, capitalize(item.name ?? item.category));
  });
}

function renderCaptions(reply, result) {
  const notes = (result?.notes ?? []).filter(({ code }) => NOTE_TEXTS.has(code));
  const noteTexts = notes.map(({ code, text }) => NOTE_TEXTS.get(code) ?? text);
  setTextOrHide(
    getElement("mirror-notes"),
    result ? noteTexts.join(" ") : "No picture of you is saved.",
  );
  const occasion = reply?.visit != null && !state.choices.occasion && reply.last_occasion;
  setTextOrHide(getElement("resume"), occasion && `Continue with ${formatLabel(occasion)}`);
}

export function renderMirror() {
  const { reply, cameraStatus } = state;
  const result = reply?.state === "ready" ? reply.result : null;
  const [title, help] = CAMERA_NOTICES[cameraStatus] ?? [];
  getElement("mirror").hidden = state.mode !== "mirror";
  getElement("camera-notice").hidden = !title;
  getElement("retry-camera").hidden = ["prompting", "insecure"].includes(cameraStatus);
  setText(getElement("camera-title"), title);
  setText(getElement("camera-help"), help);
  getElement("viewfinder").hidden = cameraStatus !== "running" || Boolean(result);
  renderFollowedPerson(reply);
  renderGarmentTags(reply, result);
  renderCaptions(reply, result);
}

getElement("retry-camera").onclick = openCamera;
getElement("resume").onclick = () => setChoice("occasion", state.reply.last_occasion);
