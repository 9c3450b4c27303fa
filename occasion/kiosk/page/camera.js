// Draws the camera on the page's canvas. The frames that are sent have the same crop.
import { getElement } from "./dom.js";
import { state, updateState } from "./store.js";

const MAX_DISPLAYED_SIDE = 1280;
const SENT_SIDE = 960;
// Timeouts count watchdog ticks and not time, so that a blocked main thread is no frozen camera.
const TICK_INTERVAL_MS = 250;
const FROZEN_TICK_COUNT = 8;
const STARTUP_TICK_COUNT = 24;
const REOPEN_TICK_COUNT = 40;
const ERROR_STATUSES = { NotAllowedError: "blocked", NotReadableError: "busy", AbortError: "busy" };

const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true });
const displayCanvas = getElement("camera");
const captureCanvas = document.createElement("canvas");
let isEnabled = false;
let isOpening = false;
let streamFrameCount = 0;
let ticksSinceFrame = 0;

export const rotation = { configured: 0, detected: 0 }; // degrees, clockwise

function setStatus(cameraStatus) {
  if (cameraStatus === state.cameraStatus) return;
  if (cameraStatus !== "running") displayCanvas.width = captureCanvas.width = 0;
  updateState({ cameraStatus, reply: null, mirrorError: null });
}

function closeStream() {
  for (const track of video.srcObject?.getTracks() ?? []) track.stop();
  video.srcObject = null;
}

export async function openCamera() {
  if (!isEnabled || isOpening || state.cameraStatus === "running") return;
  if (!navigator.mediaDevices) return setStatus("insecure");
  closeStream();
  isOpening = true;
  try {
    const constraints = { video: { width: 1280, height: 720, facingMode: "user" } };
    video.srcObject = await navigator.mediaDevices.getUserMedia(constraints);
    video.srcObject.getVideoTracks()[0].onended = () => setStatus("unplugged");
    video.play().catch(() => {}); // The watchdog reports a stream that gives no frames.
  } catch (error) {
    if (isEnabled) setStatus(ERROR_STATUSES[error.name] ?? "missing");
  }
  isOpening = false;
  streamFrameCount = ticksSinceFrame = 0;
  if (!isEnabled) closeStream();
}

export function setCameraEnabled(shouldEnable) {
  if (shouldEnable === isEnabled) return;
  isEnabled = shouldEnable;
  setStatus(isEnabled ? "starting" : "off");
  if (isEnabled) openCamera();
  else closeStream();
}

function drawFrame(canvas, longestSide) {
  const { clientWidth, clientHeight } = displayCanvas;
  const scale = longestSide / Math.max(clientWidth, clientHeight, 1);
  const [width, height] = [clientWidth, clientHeight].map((side) => Math.round(side * scale) || 1);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const degrees = rotation.configured + rotation.detected;
  const { videoWidth, videoHeight } = video;
  const zoom =
    degrees % 180
      ? Math.max(width / videoHeight, height / videoWidth)
      : Math.max(width / videoWidth, height / videoHeight);
  const context = canvas.getContext("2d");
  context.setTransform(zoom, 0, 0, zoom, width / 2, height / 2);
  context.rotate((degrees * Math.PI) / 180);
  context.drawImage(video, -videoWidth / 2, -videoHeight / 2);
}

export async function captureFrame() {
  drawFrame(captureCanvas, SENT_SIDE);
  const { width, height } = captureCanvas;
  const timestamp = performance.now() / 1000;
  const blob = await new Promise((resolve) => captureCanvas.toBlob(resolve, "image/jpeg", 0.85));
  return { blob, width, height, timestamp };
}

function handleVideoFrame() {
  video.requestVideoFrameCallback(handleVideoFrame);
  streamFrameCount += 1;
  // A frozen camera may repeat its last frame once when it is reopened.
  if (!video.srcObject?.active || streamFrameCount < 2) return;
  ticksSinceFrame = 0;
  setStatus("running");
  const side = devicePixelRatio * Math.max(displayCanvas.clientWidth, displayCanvas.clientHeight);
  drawFrame(displayCanvas, Math.min(side, MAX_DISPLAYED_SIDE));
}

function runWatchdog() {
  if (!isEnabled) return;
  ticksSinceFrame += 1;
  const status = state.cameraStatus;
  if (ticksSinceFrame < FROZEN_TICK_COUNT) return;
  if (isOpening && status === "starting") setStatus("prompting");
  const hasTimedOut = video.srcObject?.active && ticksSinceFrame >= STARTUP_TICK_COUNT;
  if (status === "running" || hasTimedOut) setStatus("frozen");
  if (ticksSinceFrame >= REOPEN_TICK_COUNT && status !== "blocked" && !document.hidden)
    openCamera();
}

video.requestVideoFrameCallback(handleVideoFrame);
setInterval(runWatchdog, TICK_INTERVAL_MS);
navigator.mediaDevices?.addEventListener("devicechange", openCamera);
