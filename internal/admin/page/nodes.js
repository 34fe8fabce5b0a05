import { badge, byID, list, text } from "./dom.js";
import { bytes, count, duration, rate } from "./format.js";

const tones = { ready: "good", silent: "bad", minority: "bad" };

export function showNodes({ nodes }) {
  const [self, ...peers] = nodes;
  peers.sort((a, b) => a.id.localeCompare(b.id));
  list(byID("nodes"), "node", [self, ...peers], (node) => node.id, (row, node) => {
    // A peer that has not answered has no figures, which is not the same as zero.
    const known = (value) => (node.version ? value : "–");
    text(row.id, node.id);
    text(row.self, node === self ? "this node" : "");
    badge(row.state, node.state, tones[node.state] ?? "warn");
    text(row.rules, node.rules_version || "–");
    badge(row.differs, node.rules_version && node.rules_version !== self.rules_version ? "differs" : "", "warn");
    text(row.version, known(node.version));
    text(row.lag, node === self ? "–" : duration(node.lag_seconds));
    text(row.skew, node === self ? "–" : duration(node.skew_seconds));
    text(row.calls, known(rate(node.allowed + node.refused + node.shadowed)));
    text(row.keys, known(count(node.keys)));
    text(row.memory, known(`${bytes(node.bytes)} of ${bytes(node.max_bytes)}`));
  });
}
