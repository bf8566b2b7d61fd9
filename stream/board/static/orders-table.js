// A page of orders, a row each.

import { h } from "./dom.js";
import { address } from "./server.js";
import { TONES, against, alertName, capital, chance, day, daysBetween, hour, range, span, stateName } from "./words.js";

export function ordersTable({ orders, clock }, group) {
  const reach = reachOf(orders);
  const columns = {
    open: [["Order", name], ["Status", status], ["Expected finish", finish], ["Due", due], ["Early or late", (order) => gauge(order, reach)], ["Next step", (order) => step(order, clock)]],
    quiet: [["Order", name], ["Status", status], ["Last booking", booked], ["Due", due], ["Silent for", (order) => span(daysBetween(order.booked, clock))]],
    finished: [["Order", name], ["Status", status], ["Last booking", booked], ["Due", due], ["Result", (order) => order.due && !order.cancelled && against(order.days_over)]],
  }[group];
  const rows = orders.map((order) =>
    h("tr", { onclick: (event) => follow(event, order) }, columns.map(([, cell], n) => h(n ? "td" : "th", { scope: !n && "row" }, cell(order)))));
  return h(`table.orders.${group}`, { onkeydown: walk },
    h("thead", null, h("tr", null, columns.map(([title]) => h("th", { scope: "col" }, title)))),
    h("tbody", null, rows));
}

export function pill(level, state, cancelled) {
  return h(`span.pill.${TONES[level] ?? "grey"}`, null, level ? capital(level) : stateName(state, cancelled) ?? "Open");
}

const link = (order) => address("#order", { id: order.case_id });
const lines = (first, second) => [h("div", null, first), h("small", { title: second || null }, second)];
const finish = (order) => lines(h("b", null, day(order.finish.p50)), order.state === "held" ? "if released now" : range(order.finish));
const due = (order) => (order.due ? lines(day(order.due), hour(order.due)) : h("small", null, "None"));
const booked = (order) => lines(day(order.booked), order.last_step);

function name(order) {
  // The status says these already.
  const news = order.alerts.filter((kind) => kind !== "late_risk" && kind !== "overdue").map(alertName);
  return lines([
    h("a", { "href": link(order), "data-key": order.case_id }, order.case_id),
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
  return lines(order.next_step ?? "", order.last_step ? `${order.last_step} ${ago} ago` : "Not started");
}

/** The days that half of a gauge spans: most ranges fit, and one far out does not shrink them all. */
function reachOf(orders) {
  const ends = orders.filter((order) => order.finish).map((order) => Math.max(...offsets(order).map(Math.abs)));
  return ends.sort((a, b) => a - b)[Math.floor(ends.length * 0.85)] || 1;
}

const offsets = ({ finish, days_over }) => [finish.p10, finish.p50, finish.p90].map((end) => days_over + daysBetween(finish.p50, end));

function gauge(order, reach) {
  const [low, middle, high] = offsets(order).map((days) => Math.round(50 + 48 * Math.max(-1, Math.min(1, days / reach))));
  const words = order.due ? against(order.days_over) : `${span(order.days_over)} ${order.days_over > 0 ? "later" : "sooner"} than first forecast`;
  return h(`div.gauge.${TONES[order.level]}`, null,
    h("div", { "aria-hidden": "true" }, h("i.band", { style: { left: `${low}%`, width: `${high - low}%` } }), h("i.dot", { style: { left: `${middle}%` } })),
    h("small", null, words));
}

function follow(event, order) {
  if (!event.target.closest("a") && getSelection().isCollapsed) location.hash = link(order);
}

function walk(event) {
  const row = event.target.closest("tr");
  const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
  if (next) {
    event.preventDefault();
    next.querySelector("a").focus();
  }
}
