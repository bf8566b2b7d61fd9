// A page of orders, a row each.

import { h } from "./dom.js";
import { address } from "./server.js";
import { TONES, against, alertName, capital, chance, day, daysBetween, hour, range, span, stateName } from "./words.js";

/** `sorting` is {sort, descending, by}, and `by` takes a column's key. */
export function ordersTable({ orders, clock }, group, sorting) {
  const reach = reachOf(orders);
  const first = [["Order", "order", name], ["Status", group === "open" && "status", status]];
  const past = [...first, ["Last booking", "booked", booked], ["Due", "due", due]];
  const columns = {
    open: [...first, ["Expected finish", "finish", finish], ["Due", "due", due], ["Early or late", "days_over", (order) => gauge(order, reach)], ["Next step", "next_step", (order) => step(order, clock)]],
    quiet: [...past, ["Silent for", null, (order) => span(daysBetween(order.booked, clock))]],
    finished: [...past, ["Result", "days_over", (order) => order.due && !order.cancelled && against(order.days_over)]],
  }[group];
  const rows = orders.map((order) =>
    h("tr", { onclick: follow },
      columns.map(([title, , cell], n) => h(n ? "td" : "th", { "scope": !n && "row", "data-title": title }, cell(order)))));
  return h(`table.orders.${group}`, null,
    h("thead", null, h("tr", null, columns.map(([title, key]) => heading(title, key, sorting)))),
    h("tbody", null, rows));
}

function heading(title, key, { sort, descending, by }) {
  return h("th", { "scope": "col", "aria-sort": key === sort && (descending ? "descending" : "ascending") },
    key ? h("button", { "data-key": `sort ${key}`, "onclick": () => by(key) }, title) : title);
}

export function pill(level, state, cancelled) {
  return h(`span.pill.${TONES[level] ?? "grey"}`, null, level ? capital(level) : stateName(state, cancelled) ?? "Open");
}

export const link = (order) => address("#order", { id: order.case_id });
const lines = (first, second) => [h("div", null, first), h("small", { title: second || null }, second)];
const finish = (order) => lines(h("b", null, day(order.finish.p50)), order.state === "held" ? "if released now" : range(order.finish));
const due = (order) => (order.due ? lines(day(order.due), hour(order.due)) : h("small", null, "None"));
const booked = (order) => lines(day(order.booked), order.last_step);

function name(order) {
  // The status says these already.
  const news = order.alerts.filter((kind) => kind !== "late_risk" && kind !== "overdue").map(alertName);
  return lines([
    h("a", { "href": link(order), "data-key": link(order) }, order.case_id),
    order.has_new_alert && h("span.new", { "role": "img", "aria-label": "New alert", "title": "New alert" }),
    [order.level === "overdue" && stateName(order.state), ...news, order.alerts.length > 0 && !order.has_new_alert && "Seen"].map((text) => text && [" ", h("span.tag", null, text)]),
  ], order.details);
}

function status({ level, state, cancelled, due, late_probability }) {
  const risk = level && due && !["overdue", "on hold"].includes(level) && `${capital(chance(late_probability))} risk`;
  return lines(pill(level, state, cancelled), risk);
}

function step(order, clock) {
  const ago = span(Math.max(0, daysBetween(order.booked, clock)));
  return lines(order.next_step ?? "", order.last_step ? `${ago} since ${order.last_step}` : "Not started");
}

/** The days that half of a gauge spans: most ranges fit, and one far out does not shrink them all. */
function reachOf(orders) {
  const ends = orders.filter((order) => order.finish).map((order) => Math.max(...offsets(order).map(Math.abs)));
  return ends.sort((a, b) => a - b)[Math.floor(ends.length * 0.85)] || 1;
}

const offsets = ({ finish, days_over }) => [finish.p10, finish.p50, finish.p90].map((end) => days_over + daysBetween(finish.p50, end));

function gauge(order, reach) {
  const [low, middle, high] = offsets(order).map((days) => Math.round(50 + 48 * Math.max(-1, Math.min(1, days / reach))));
  const words = order.due ? against(order.days_over) : `${order.days_over > 0 ? "Slipped" : "Gained"} ${span(order.days_over)}`;
  return h(`div.gauge.${TONES[order.level]}`, null,
    h("div", { "aria-hidden": "true" }, h("i.band", { style: { left: `${low}%`, width: `${high - low}%` } }), h("i.dot", { style: { left: `${middle}%` } })),
    h("small", { title: !order.due && "Since its first forecast" }, words));
}

function follow(event) {
  if (event.target.closest("a") || !getSelection().isCollapsed) return;
  const link = event.currentTarget.querySelector("a");
  link.focus({ preventScroll: true }); // The list comes back with the focus where it was.
  link.click();
}
