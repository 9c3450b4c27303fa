// A camera and a /v1/mirror that run on timers alone, so that a paused clock controls them.
// Tests set and read the fields of `fakes`.
const fakes = {
  cameraError: null, // the name of getUserMedia's error, or "pending"
  isFrozen: false,
  track: null,
  reply: null,
  delayMs: 0,
  isOffline: false,
  withdrawnId: null,
  requests: [],
};
globalThis.fakes = fakes;

navigator.mediaDevices.getUserMedia = async () => {
  if (fakes.cameraError === "pending") await new Promise(() => {});
  if (fakes.cameraError) throw new DOMException("", fakes.cameraError);
  const stream = document.createElement("canvas").captureStream();
  [fakes.track] = stream.getVideoTracks();
  return stream;
};

HTMLVideoElement.prototype.requestVideoFrameCallback = function requestFrame(callback) {
  setTimeout(() => (fakes.isFrozen ? requestFrame(callback) : callback()), 200);
};

HTMLCanvasElement.prototype.toBlob = (callback) => callback(new Blob());

const realFetch = fetch;
globalThis.fetch = async (url, options) => {
  if (url !== "v1/mirror") return realFetch(url, options);
  const { images: _, ...fields } = Object.fromEntries(options.body);
  fakes.requests.push({ ...fields, header: options.headers["X-Occasion-Session"] });
  await new Promise((resolve, reject) => {
    setTimeout(resolve, fakes.delayMs);
    options.signal.onabort = reject;
  });
  if (fakes.isOffline) throw new TypeError("Failed to fetch");
  if (fields.ids === fakes.withdrawnId) {
    return { ok: false, status: 400, json: async () => ({ error: "", code: "unknown-id" }) };
  }
  return { ok: true, status: 200, json: async () => fakes.reply };
};
