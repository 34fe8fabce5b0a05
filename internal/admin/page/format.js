const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const time = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

export const number = (n) => short.format(n);
export const rate = (n) => number(n < 10 ? Math.round(n * 10) / 10 : Math.round(n));
export const count = (n) => (n < 1e6 ? whole.format(n) : number(n));
export const percent = (ratio) => `${rate(ratio * 100)}%`;
export const clock = (seconds) => time.format(seconds * 1000);

export function duration(seconds) {
  const size = Math.abs(seconds);
  if (size < 1) return `${rate(seconds * 1000)} ms`.replace(/^-0 /, "0 ");
  if (size < 120) return `${rate(seconds)} s`;
  return size < 7200 ? `${rate(seconds / 60)} min` : `${rate(seconds / 3600)} h`;
}

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toPrecision(3))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
