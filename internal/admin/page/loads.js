// Each load's signals against their targets, and the share of its limits in force.
import { badge, byID, list, text } from "./dom.js";
import { clock, duration, number, percent, rate } from "./format.js";
import { Plot, record } from "./plot.js";

const priorities = ["low", "normal", "high"];
const stateTones = { normal: "good", reducing: "warn", floored: "bad", pinned: "warn" };

const formats = new Map([["latency_p95", duration], ["error_rate", percent]]);

function summary(load) {
  const calls = `${rate(load.admitted)} of ${rate(load.offered)} calls a second admitted`;
  if (load.pinned_until) return `until ${clock(Date.parse(load.pinned_until) / 1000)} · ${calls}`;
  return load.cause ? `for ${load.cause} · ${calls}` : calls;
}

function showSignal(row, load, signal) {
  const format = formats.get(signal.name) ?? number;
  row.chart ??= new Plot(row.plot, {
    lines: [{ colour: "signal", fill: true }, { colour: "target", dash: [4, 4], width: 1 }],
    format,
    least: 0,
    show([value, target]) {
      text(row.value, value === null ? "–" : format(value));
      text(row.target, target === null ? "–" : format(target));
    },
  });
  text(row.name, signal.name);
  badge(row.health, signal.health === "ok" ? "" : signal.health, signal.health === "over" ? "bad" : "warn");
  const current = ["ok", "over", "unrelated"].includes(signal.health);
  row.chart.draw(record(`signal ${load.load}\n${signal.name}`, [current ? signal.value : null, signal.target]));
}

export function showLoads(status) {
  list(byID("loads"), "load", status.loads, (load) => load.load, (row, load) => {
    text(row.name, load.load);
    badge(row.state, load.state, stateTones[load.state]);
    text(row.summary, summary(load));
    list(row.signals, "signal", load.signals, (signal) => signal.name, (inner, signal) => showSignal(inner, load, signal));
    row.chart ??= new Plot(row.plot, {
      lines: [{ colour: "low" }, { colour: "normal", fill: true }, { colour: "high", dash: [4, 4] }],
      format: percent,
      least: 1,
      show: (values) => values.forEach((value, i) => text(row[priorities[i]], value === null ? "–" : percent(value))),
    });
    row.chart.draw(record(`load ${load.load}`, load.factors));
  });
}
