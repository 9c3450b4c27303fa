// The entry point. Modules change the state in store.js, and renderPage derives the DOM from it.
import { renderAnswer } from "./answer.js";
import { token } from "./api.js";
import { rotation, setCameraEnabled } from "./camera.js";
import { getElement, setText } from "./dom.js";
import { runMirrorLoop } from "./mirror.js";
import { renderMirror } from "./mirror_view.js";
import { renderPieces } from "./pieces.js";
import { renderProductDialog } from "./product_dialog.js";
import { renderSearch } from "./search.js";
import { info, renderShop } from "./shop.js";
import { setRenderer, state, updateState } from "./store.js";

function renderNavigation() {
  getElement("use-mirror").hidden = info.data?.worn === false;
  getElement("use-mirror").ariaPressed = String(state.mode === "mirror");
  getElement("use-pieces").ariaPressed = String(state.mode === "pieces");
  getElement("open-search").hidden = !info.data?.catalog;
}

function renderTokenForm() {
  document.querySelector("main").hidden = state.isUnauthorized;
  getElement("token-form").hidden = !state.isUnauthorized;
  setText(
    getElement("token-title"),
    token ? "This screen's access token is wrong." : "This screen needs its access token.",
  );
}

function renderPage() {
  if (info.data?.worn === false) state.mode = "pieces";
  if (state.isUnauthorized) Object.assign(state, { query: null, product: null });
  rotation.configured = info.data?.rotate ?? 0;
  setCameraEnabled(Boolean(info.data) && state.mode === "mirror" && !state.isUnauthorized);
  renderShop();
  renderTokenForm();
  renderNavigation();
  renderMirror();
  renderPieces();
  renderAnswer();
  renderSearch();
  renderProductDialog();
}

getElement("use-mirror").onclick = () => updateState({ mode: "mirror" });
getElement("use-pieces").onclick = () => updateState({ mode: "pieces" });
getElement("token-form").onsubmit = (event) => {
  event.preventDefault();
  location.hash = `token=${encodeURIComponent(getElement("token").value.trim())}`;
};
addEventListener("hashchange", () => location.reload());
setRenderer(renderPage);
runMirrorLoop();
