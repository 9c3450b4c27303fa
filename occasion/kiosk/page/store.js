// The page's state. Every change schedules one call of the renderer.
export const DEFAULT_SHOPPER_STATE = {
  choices: { occasion: null, weather: null, department: null },
  pieces: [], // the shopper's photos, and the products that they added
  omittedFileCount: 0,
  query: null, // null while the search dialog is closed
  product: null, // the product dialog's { item, error }, where `error` is that of its mirror trial
};

export const state = {
  ...DEFAULT_SHOPPER_STATE,
  mode: "mirror", // or "pieces"
  cameraStatus: "off",
  reply: null, // the /v1/mirror reply on display
  mirrorError: null,
  isUnauthorized: false,
};

let renderer = null;
let isRenderScheduled = false;

export function setRenderer(render) {
  renderer = render;
  updateState();
}

export function updateState(changes = {}) {
  Object.assign(state, changes);
  if (isRenderScheduled) return;
  isRenderScheduled = true;
  queueMicrotask(() => {
    isRenderScheduled = false;
    renderer();
  });
}

export function setChoice(kind, name) {
  updateState({ choices: { ...state.choices, [kind]: name } });
}
