// Tracks the shopper's activity, and clears their state when they have left.
import { DEFAULT_SHOPPER_STATE, updateState } from "./store.js";

const IDLE_TIMEOUT_MS = 60_000;
// `scroll` of an element is not listed, because the page also scrolls elements itself.
const ACTIVITY_EVENTS = ["pointerdown", "click", "touchmove", "wheel", "keydown", "input", "drop"];
let idleTimer;

export const activity = { eventCount: 0, lastEventTime: -Infinity };

export function resetShopper() {
  clearTimeout(idleTimer);
  document.activeElement?.blur();
  updateState({ ...DEFAULT_SHOPPER_STATE, mode: "mirror" });
}

/** Postpones `resetShopper`. Without camera frames, this timer is the only sign of an absence. */
export function extendPresence(timeoutMs = IDLE_TIMEOUT_MS) {
  clearTimeout(idleTimer);
  idleTimer = setTimeout(resetShopper, timeoutMs);
}

function recordActivity() {
  activity.eventCount += 1;
  activity.lastEventTime = performance.now();
  extendPresence();
}

for (const type of ACTIVITY_EVENTS) {
  addEventListener(type, recordActivity, { capture: true, passive: true });
}
document.addEventListener("scroll", recordActivity);
