// Calls over the whole cluster: in all, and by rule.
import { byID, list, parts, text } from "./dom.js";
import { count, number, percent, rate } from "./format.js";
import { Plot, record } from "./plot.js";

const mostPlots = 12;
const outcomes = ["allowed", "refused", "shadowed"];
const total = parts(byID("total"));
let rules = [];

const sum = (values) => values.reduce((a, b) => a + b, 0);

function drawRates(row, history) {
  row.chart ??= new Plot(row.plot, {
    lines: outcomes.map((colour) => ({ colour, fill: true })),
    format: number,
    least: 2,
    show(values) {
      values.forEach((value, i) => text(row[outcomes[i]], value === null ? "–" : rate(value)));
      const calls = sum(values);
      if (row.share) text(row.share, calls ? percent(values[1] / calls) : "–");
    },
  });
  row.shadow.hidden = !history[3].some(Boolean);
  row.chart.draw(history);
}

export function showTraffic(status) {
  drawRates(total, record("total", outcomes.map((outcome) => sum(status.nodes.map((node) => node[outcome])))));
  text(total.ready, `${status.nodes.filter((node) => node.state === "ready").length} of ${status.nodes.length}`);
  rules = status.rules.map((rule) => {
    const key = `${rule.domain} ${rule.rule}`;
    const history = record(`rule ${key}`, outcomes.map((outcome) => rule[outcome]));
    return { ...rule, key, history, calls: sum(history.slice(1).map(sum)) };
  });
  showRules();
}

// Rules are chosen by their whole history and shown by name, idle ones last, so that they keep their places.
function showRules() {
  const wanted = byID("filter").value.trim().toLowerCase();
  const byName = (a, b) => a.key.localeCompare(b.key);
  const shown = rules.filter((rule) => rule.key.toLowerCase().includes(wanted))
    .sort((a, b) => b.calls - a.calls || byName(a, b)).slice(0, mostPlots)
    .sort((a, b) => !a.calls - !b.calls || byName(a, b));
  text(byID("rule-count"), shown.length < rules.length
    ? `calls a second, for ${shown.length} of the ${count(rules.length)} busiest` : "calls a second");
  list(byID("rules"), "rule", shown, (rule) => rule.key, (row, rule) => {
    text(row.name, rule.rule);
    text(row.domain, rule.domain);
    text(row.limits, rule.limits.join("\n"));
    drawRates(row, rule.history);
  });
}

byID("filter").addEventListener("input", showRules);
