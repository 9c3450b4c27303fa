// Sends camera frames to /v1/mirror. The service decides who is followed and when a visit ends.
import { postForm, RequestError, sleep } from "./api.js";
import { captureFrame, rotation } from "./camera.js";
import { activity, extendPresence, resetShopper } from "./presence.js";
import { state, updateState } from "./store.js";

const FRAME_INTERVAL_MS = 100;
const RETRY_DELAY_MS = 500;
const FRAME_TIMEOUT_MS = 10_000;
const REPLY_TTL_MS = 10_000; // how long a reply stays on display during an outage

let session = null;

function createSession() {
  return {
    name: crypto.getRandomValues(new Uint32Array(4)).join("-"),
    continuation: null,
    visit: null,
    failureTime: null, // the start of the first request that failed since the last reply
  };
}

let reportedEventCount = 0;

async function sendFrame() {
  const { blob, timestamp, width, height } = await captureFrame();
  const { eventCount } = activity;
  const { product } = state;
  const trialId = product && !product.error ? product.item.id : null;
  const fields = {
    ...state.choices,
    images: blob,
    timestamp,
    session: session.name,
    continuation: session.continuation,
    touched: eventCount > reportedEventCount,
    ids: trialId,
  };
  const options = { headers: { "X-Occasion-Session": session.name }, timeoutMs: FRAME_TIMEOUT_MS };
  try {
    const reply = await postForm("mirror", fields, options);
    reportedEventCount = eventCount;
    return { ...reply, width, height, trialId };
  } catch (error) {
    if (!(error instanceof RequestError && trialId)) throw error;
    // The product may have been withdrawn, which must not stop the mirror.
    if (state.product === product) updateState({ product: { ...product, error } });
    return null;
  }
}

function handleReply(reply) {
  if (reply.upside_down) {
    rotation.detected = (rotation.detected + 180) % 360;
    session = createSession();
    return;
  }
  const hasVisitEnded = session.visit !== null && session.visit !== reply.visit;
  Object.assign(session, {
    continuation: reply.continuation,
    visit: reply.visit,
    failureTime: null,
  });
  if (hasVisitEnded) resetShopper();
  if (reply.visit !== null) extendPresence();
  // The reply that ends a visit was computed with the previous shopper's choices.
  updateState({ reply: hasVisitEnded ? null : reply, mirrorError: null });
}

async function processFrame() {
  session ??= createSession();
  const startTime = performance.now();
  try {
    const reply = await sendFrame();
    if (reply && state.cameraStatus === "running") handleReply(reply);
    await sleep(FRAME_INTERVAL_MS - (performance.now() - startTime));
  } catch (error) {
    session.failureTime ??= startTime;
    const isExpired = performance.now() - session.failureTime >= REPLY_TTL_MS;
    if (isExpired || error instanceof RequestError)
      updateState({ reply: null, mirrorError: error });
    await sleep(RETRY_DELAY_MS);
  }
}

export async function runMirrorLoop() {
  while (true) {
    // The service cannot follow a shopper in the other mode, so their return starts a new session.
    if (state.mode !== "mirror") session = null;
    await (state.cameraStatus === "running" ? processFrame() : sleep(FRAME_INTERVAL_MS));
  }
}
