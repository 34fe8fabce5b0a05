// The explain box takes descriptors, one to a line, or a request line and its headers.
import { call } from "./api.js";
import { badge, byID, list, sentences, text } from "./dom.js";

const form = byID("explain");
const fields = form.elements;
let asked = 0;

const isRequest = () => /^\s*([a-z]+\s+)?(\/|https?:\/\/)/i.test(fields.call.value);

function query() {
  const domain = fields.domain.value.trim();
  const lines = fields.call.value.split("\n").map((line) => line.trim()).filter(Boolean);
  if (!isRequest()) return { domain, descriptors: lines };
  return { domain, request: lines[0], headers: lines.slice(1), peer: fields.peer.value.trim() };
}

function show({ results, notes }, error = "") {
  text(byID("explain-error"), error);
  list(byID("results"), "result", results ?? [], (result) => result.descriptor, (row, result) => {
    text(row.descriptor, result.descriptor);
    text(row.outcome, result.reason || result.limits.join("\n"));
    text(row.place, [result.rule, result.place].filter(Boolean).join(" · "));
    badge(row.verdict, result.reason ? "no limit" : "matched", result.reason ? "warn" : "good");
  });
  sentences(byID("notes"), notes ?? []);
}

export function offerDomains({ rules }) {
  const domains = [...new Set(rules.map((rule) => rule.domain))].sort();
  list(byID("domains"), "option", domains, String, (row, domain) => text(row.root, domain));
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const turn = ++asked;
  const answer = await call("explain", query()).then((report) => [report], (error) => [{}, error.message]);
  if (turn === asked) show(...answer);
});
fields.call.addEventListener("input", () => { fields.peer.hidden = !isRequest(); });
fields.call.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
