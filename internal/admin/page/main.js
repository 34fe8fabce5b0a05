// Polls the node while the tab is visible, and hands each answer to the sections.
import { call, hasToken, keepToken } from "./api.js";
import { showClients } from "./clients.js";
import { badge, byID, sentences, text } from "./dom.js";
import { offerDomains } from "./explain.js";
import { clock } from "./format.js";
import { showLoads } from "./loads.js";
import { showNodes } from "./nodes.js";
import { advance } from "./plot.js";
import { showTraffic } from "./traffic.js";

const interval = 1000;
const main = document.querySelector("main");
const login = byID("login");
let revealed = false, turn = 0, timer, answeredAt;

// A call replaces any poll under way, whose answer may hold values that are now to be masked.
async function poll() {
  clearTimeout(timer);
  const mine = ++turn;
  if (document.hidden) return;
  const began = performance.now();
  const { status, error } = await call(revealed ? "status?reveal=true" : "status")
    .then((status) => ({ status }), (error) => ({ error }));
  if (mine !== turn) return;
  if (error?.status === 401 || error?.status === 403) return askForToken();
  timer = setTimeout(poll, Math.max(interval / 4, interval - (performance.now() - began)));
  if (error) showTrouble(error);
  else show(status);
}

function showLink(state, tone, trouble = "") {
  badge(byID("link"), state, tone);
  text(byID("trouble"), trouble);
  document.body.classList.toggle("stale", trouble !== "");
}

function show(status) {
  answeredAt = Date.now() / 1000;
  main.hidden = false;
  login.hidden = true;
  // A link cannot carry the token.
  main.querySelector("footer").hidden = hasToken();
  showLink("live", "good");
  text(byID("cluster"), status.cluster);
  document.title = [status.cluster, "extauthz"].filter(Boolean).join(" · ");
  byID("faults-section").hidden = status.faults.length === 0;
  sentences(byID("faults"), status.faults);
  advance();
  for (const section of [showTraffic, showLoads, showClients, showNodes, offerDomains]) section(status);
}

function showTrouble(error) {
  const age = answeredAt ? ` What you see is from ${clock(answeredAt)}.` : "";
  showLink("unreachable", "bad", `${error.message.slice(0, 200)}.${age} Trying again.`);
  document.title = "Unreachable · extauthz";
}

function askForToken() {
  main.hidden = true;
  login.hidden = false;
  showLink("locked", "warn");
  text(byID("login-reason"), hasToken()
    ? "The node refused that token. It takes the one in its --admin-token-file."
    : "From this address, the node needs the token in its --admin-token-file. This tab keeps it until it closes.");
  login.elements.token.focus();
}

login.addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(login.elements.token.value.trim());
  login.reset();
  poll();
});

byID("reveal").addEventListener("click", ({ currentTarget }) => {
  revealed = !revealed;
  currentTarget.setAttribute("aria-pressed", revealed);
  // Masking must not wait for a node that may not answer.
  if (!revealed) showClients({ refused: [], unmatched: [] });
  poll();
});

document.addEventListener("visibilitychange", poll);
poll();
