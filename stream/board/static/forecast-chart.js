// The expected finish and its range after each booking, against the due date.

import { h } from "./dom.js";
import { DAY, date, day, daysBetween, hour, span } from "./words.js";

const [MAX_WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [640, 200, 84, 36, 10, 26];
const NOW = { "ended": "The end came", "held": "If released now, it is", "probably done": "If the order goes on, it is" };
const time = (text) => +new Date(text);

/** It is drawn to the pixels that it has, so that its text stays legible on a phone. */
export function forecastChart(order, room) {
  const { outlook } = order, points = pointsOf(order), width = Math.min(room, MAX_WIDTH);
  if (!points.length) return h("p", null, "It ended before a finish was forecast.");
  const [first, last] = [points[0], points.at(-1)];
  const sentence = `The first forecast was ${day(first.finish.p50)}. ${outcome(order, daysBetween(first.finish.p50, last.finish.p50))}`;
  if (time(first.timestamp) >= time(last.timestamp)) return h("p", null, sentence);

  const ends = [...points.flatMap(({ finish }) => [finish.p10, finish.p90]), ...(outlook.due ? [outlook.due] : [])].map(time);
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const x = scale(points.map((point) => time(point.timestamp)), LEFT, width - RIGHT), y = scale(ends, HEIGHT - BOTTOM - 6, TOP);
  const line = (some, level) => some.map((point) => `${x(point.timestamp)},${y(point.finish[level])}`).join("L");
  const level = (name, at) => h(`line.${name}`, { x1: LEFT, x2: width - RIGHT, y1: y(at), y2: y(at) });
  const [unit, tick] = high - low > 2 * DAY ? [DAY, (at) => date(at + DAY / 2)] : [DAY / 24, (at) => `${day(at).slice(0, 3)} ${hour(at)}`];
  const pitch = unit * Math.max(1, Math.ceil((high - low) / unit / 4));
  const [hours, minutes] = hour(low).split(":").map(Number); // so that lines fall on the plant's midnights
  const start = low - (low % 60_000) - (((hours * 60 + minutes) * 60_000) % unit) + unit;
  const ticks = [0, 1, 2, 3, 4].map((n) => start + n * pitch).filter((at) => at <= high);

  const chart = h("svg.chart", { "viewBox": `0 0 ${width} ${HEIGHT}`, "role": "img", "aria-label": sentence },
    ticks.map((at) => [level("grid", at), h("text", { "x": LEFT - 8, "y": y(at) + 4, "text-anchor": "end" }, tick(at))]),
    h("path.band", { d: `M${line(points, "p90")}L${line([...points].reverse(), "p10")}Z` }),
    outlook.due && [level("due", outlook.due), h("text.due", { x: width - RIGHT + 8, y: y(outlook.due) + 4 }, "Due")],
    h("path.median", { d: `M${line(points, "p50")}` }),
    points.map((point) => h("circle", { cx: x(point.timestamp), cy: y(point.finish.p50), r: 3.5 })),
    h("text", { x: LEFT, y: HEIGHT - 4 }, `Forecast on ${date(first.timestamp)}`),
    h("text", { "x": width - RIGHT, "y": HEIGHT - 4, "text-anchor": "end" }, outlook.finish ? "Now" : date(last.timestamp)));
  return [h("p", null, sentence), chart];
}

/** An order ends at its last booking, whenever it is closed. A cancelled one has no finish. */
function pointsOf({ forecasts, outlook, cancelled, done, clock }) {
  if (outlook.finish) return [...forecasts, { timestamp: clock, finish: outlook.finish }];
  const made = forecasts.filter(({ timestamp, finish }) => time(finish.p90) > time(timestamp)), end = done.at(-1)?.end;
  if (cancelled || !end) return made;
  const before = made.filter(({ timestamp }) => time(timestamp) <= time(end));
  return before.length ? [...before, { timestamp: end, finish: { p10: end, p50: end, p90: end } }] : [];
}

function outcome({ outlook, cancelled, done }, moved) {
  if (cancelled) return "The order was cancelled.";
  if (!outlook.finish && !done.length) return "The order was closed with no booking.";
  const change = Math.abs(moved) < 1 / 24 ? (outlook.finish ? "the same" : "as forecast") : `${span(moved)} ${moved > 0 ? "later" : "earlier"}`;
  return `${NOW[outlook.state] ?? "It is now"} ${change}.`;
}

function scale(times, from, to) {
  const [low, high] = [Math.min(...times), Math.max(...times)];
  return (at) => Math.round(from + ((to - from) * (time(at) - low)) / (high - low || 1));
}
