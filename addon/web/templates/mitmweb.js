// mitmweb's server can abort any live flow, but its page offers the button only for an intercepted one.

const UNDER_WAY = /⏳| · (waiting|streaming)…/;
const BUTTON = 'button[title^="kill intercepted flow"]';

function isUnderWay() {
  const rows = document.querySelectorAll(".flow-table tr.selected");
  return rows.length === 1 && !rows[0].matches(".intercepted") && UNDER_WAY.test(rows[0].textContent);
}

function offerAbort() {
  const button = document.querySelector(BUTTON);
  if (!button) return;
  if (isUnderWay()) {
    button.disabled = false;
    button.dataset.abortsLiveFlow = "yes";
  } else if (button.dataset.abortsLiveFlow) {
    button.disabled = !document.querySelector(".flow-table tr.selected.intercepted");
    delete button.dataset.abortsLiveFlow;
  }
}

function abortOnClick(event) {
  if (!event.target.closest(BUTTON)?.dataset.abortsLiveFlow) return;
  const [, flowId] = location.hash.match(/^#\/flows\/([0-9a-f-]+)/);
  const [, token] = document.cookie.match(/\b_mitmproxy_xsrf=([^;]*)/);
  fetch(`flows/${flowId}/kill`, { method: "POST", headers: { "X-XSRFToken": token } });
}

const changes = { subtree: true, childList: true, characterData: true, attributeFilter: ["class"] };
new MutationObserver(offerAbort).observe(document.body, changes);
document.addEventListener("click", abortOnClick);
