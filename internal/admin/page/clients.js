// The most refused clients, their reset, and descriptors that matched nothing.
import { call } from "./api.js";
import { byID, list, parts, text } from "./dom.js";
import { clock, count, duration } from "./format.js";

const dialog = parts(byID("confirm"));

function showEntries(parent, entries) {
  list(parent, "entry", entries, (entry) => entry.key, (row, entry) => {
    text(row.key, `${entry.key}=`);
    text(row.value, entry.masked ? entry.value.replace(/^sha256:/, "") : entry.value);
    row.value.title = entry.masked ? "A digest of the value" : "";
    row.value.classList.toggle("masked", entry.masked);
  });
}

// A node knows only the digest of a client that it has never served.
const entriesOf = (client) => (client.entries.length ? client.entries : [{ key: "digest", value: client.id.slice(0, 12), masked: true }]);

export function showClients({ time, refused, unmatched }) {
  const most = Math.max(1, ...refused.map((client) => client.refusals));
  list(byID("refused"), "client", refused, (client) => client.id, (row, client) => {
    const idle = (Date.parse(time) - Date.parse(client.last)) / 1000;
    showEntries(row.entries, entriesOf(client));
    text(row.detail, `${client.domain} · ${client.rule}${idle < 5 ? "" : ` · ${duration(Math.round(idle))} ago`}`);
    text(row.count, count(client.refusals));
    row.bar.value = client.refusals / most;
    row.reset.onclick = () => confirmReset(client);
  });
  const kind = (miss) => [miss.domain, miss.reason, ...miss.entries.map((entry) => entry.key)].join("\n");
  list(byID("unmatched"), "miss", unmatched, kind, (row, miss) => {
    showEntries(row.entries, miss.entries);
    text(row.detail, `${miss.domain} · ${miss.reason}`);
    text(row.count, count(miss.count));
  });
}

function confirmReset(client) {
  showEntries(dialog.client, entriesOf(client));
  text(dialog.rule, client.rule);
  text(dialog.error, "");
  dialog.reset.onclick = async () => {
    dialog.reset.disabled = true;
    try {
      await call("reset", { id: client.id });
      text(byID("reset-done"), `Reset a client of ${client.rule} at ${clock(Date.now() / 1000)}.`);
      dialog.root.close();
    } catch (error) {
      text(dialog.error, error.message);
    }
    dialog.reset.disabled = false;
  };
  dialog.root.showModal();
}

dialog.cancel.addEventListener("click", () => dialog.root.close());
dialog.root.addEventListener("close", () => dialog.root.open || showEntries(dialog.client, []));
