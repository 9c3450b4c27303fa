// Requests to the service. The token, if one is needed, is in the page's address: /#token=...
import { updateState } from "./store.js";

const REQUEST_TIMEOUT_MS = 60_000; // A phone may upload several large photos.
const RETRY_DELAY_MS = 2000;
const RETRYABLE_STATUSES = [401, 408, 429];

// URLSearchParams would decode a + in the token as a space.
export const token = location.hash
  .match(/[#&]token=(.+)/)?.[1]
  .replace(/%[0-7][0-9a-f]/gi, decodeURIComponent);
const authorization = token ? { Authorization: `Bearer ${token}` } : {};

/** No usable response arrived, so the same request may succeed later. */
export class UnavailableError extends Error {}

/** The service rejected the request. `index` is the position of the invalid piece. */
export class RequestError extends Error {
  constructor({ error, code, index }) {
    super(error);
    Object.assign(this, { code, index });
  }
}

export const sleep = (delayMs) => new Promise((resolve) => setTimeout(resolve, delayMs));

async function sendRequest(url, { headers, timeoutMs = REQUEST_TIMEOUT_MS, ...options }, type) {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), timeoutMs);
  let response, content;
  try {
    response = await fetch(url, {
      ...options,
      headers: { ...authorization, ...headers },
      signal: controller.signal,
    });
    content = await response[response.ok ? type : "json"]();
  } catch (cause) {
    throw new UnavailableError(`No usable response from ${url}.`, { cause });
  } finally {
    clearTimeout(timer);
  }
  updateState({ isUnauthorized: response.status === 401 });
  if (response.ok) return content;
  if (response.status >= 500 || RETRYABLE_STATUSES.includes(response.status)) {
    throw new UnavailableError(`Status ${response.status} from ${url}.`);
  }
  throw new RequestError(content);
}

export const getJson = (name) => sendRequest(`v1/${name}`, {}, "json");
export const getBlob = (url) => sendRequest(url, { priority: "low" }, "blob");

/** An array in `fields` repeats its field, and null omits it. */
export function postForm(name, fields, options = {}) {
  const body = new FormData();
  for (const [key, values] of Object.entries(fields)) {
    for (const value of [values ?? []].flat()) body.append(key, value);
  }
  return sendRequest(`v1/${name}`, { ...options, method: "POST", body }, "json");
}

/** The response for the latest parameters. It is requested again for as long as an outage lasts. */
export class Resource {
  data = null; // While `isLoading`, it belongs to earlier parameters.
  error = null;
  isLoading = false;
  #fetchData;
  #key = "null";
  #generation = 0;

  constructor(fetchData) {
    this.#fetchData = fetchData;
  }

  get currentData() {
    return this.isLoading ? null : this.data;
  }

  /** Does nothing if the JSON of `parameters` is unchanged. Null discards the data. */
  load(parameters) {
    const key = JSON.stringify(parameters);
    if (key === this.#key) return;
    this.#key = key;
    this.#generation += 1;
    this.error = null;
    this.isLoading = parameters !== null;
    if (this.isLoading) this.#fetchWithRetry(parameters, this.#generation);
    else this.data = null;
  }

  async #fetchWithRetry(parameters, generation) {
    const outcome = await this.#fetchData(parameters).then(
      (data) => ({ data, error: null, isLoading: false }),
      (error) =>
        error instanceof UnavailableError ? { error } : { data: null, error, isLoading: false },
    );
    if (generation !== this.#generation) return;
    Object.assign(this, outcome);
    updateState();
    if (!this.isLoading) return;
    await sleep(RETRY_DELAY_MS);
    if (generation === this.#generation) this.#fetchWithRetry(parameters, generation);
  }
}

/** The shopper's text for an error of a request. */
export function formatError(error) {
  if (error instanceof UnavailableError)
    return "We can't reach the stylist just now. Trying again…";
  return error.code === "unknown-id" ? "This piece is no longer available." : error.message;
}
