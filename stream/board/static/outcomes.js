// What a quote, a scenario or a suggested move would do to the orders.

import { card, figure, h, table } from "./dom.js";
import { link } from "./orders-table.js";
import { chance, count, day, number, span, when } from "./words.js";

const ORDERS_UNFOLDED = 8, ORDERS_LISTED = 200;

export const notesOf = ({ notes }) => notes.map((note) => h("p.fault", null, note));
export const asOf = ({ timestamp }) => h("p.aside", null, `For the floor as it was on ${when(timestamp)}. Nothing has been booked or changed.`);
export const days = (value) => count(+value.toFixed(value < 10 ? 1 : 0), "day");
const fromTo = (before, after) => (before === after ? after : `${before} → ${after}`);

export function scenarioOutcome(result) {
  const { as_it_is: before, scenario: after, gains, losses, new_orders } = result;
  const change = (by, inWords) => (Math.abs(by) < 0.05 ? "No change" : `${inWords(Math.abs(by))} ${by > 0 ? "more" : "fewer"}`);
  const pair = (name, inWords) => [fromTo(inWords(before[name]), inWords(after[name])), `${change(after[name] - before[name], inWords)} than as it is`.replace("change than", "change from")];
  return [
    notesOf(result),
    h("div.figures", null,
      figure("Orders late or likely late", ...pair("late_orders", number)),
      figure("Days late, in all", ...pair("days_late", days)),
      figure("Orders that move", `${number(gains.length)} sooner, ${number(losses.length)} later`, `Of ${count(before.orders, "open order")}`)),
    new_orders.length > 0 && card("New orders", movedOrders(new_orders)),
    h("div.columns.even", null,
      card("Who gains", gains.length ? movedOrders(gains) : h("p", null, "No order finishes sooner.")),
      card("Who loses", losses.length ? movedOrders(losses) : h("p", null, "No order finishes later."))),
    asOf(result),
  ];
}

export function movedOrders(orders) {
  const list = (some) => table("moved", ["Order", "Finish", "Risk of being late"], some.map(movedRow));
  const rest = orders.slice(ORDERS_UNFOLDED, ORDERS_LISTED), left = orders.length - ORDERS_LISTED;
  return [
    list(orders.slice(0, ORDERS_UNFOLDED)),
    rest.length > 0 && h("details", null, h("summary", null, `${number(orders.length - ORDERS_UNFOLDED)} more`), list(rest), left > 0 && h("p.aside", null, `${number(left)} others move less.`)),
  ];
}

function movedRow(order) {
  const { case_id, due, finish, finish_before, late_probability: risk, late_probability_before: riskBefore } = order;
  return [
    [finish_before ? h("a", { href: link(order) }, case_id) : case_id, due && h("small", null, `Due ${day(due)}`)],
    [day(finish), finish_before && h("small", null, `${span(order.days)} ${order.days > 0 ? "later" : "sooner"}`)],
    risk === null ? "No due date" : fromTo(chance(riskBefore ?? risk), chance(risk)),
  ];
}

/** `tryOut` takes a move's messages. `caseId` is the order that was asked about, if one was. */
export function suggestedMoves(answer, tryOut, caseId) {
  const row = ({ title, messages, days_saved, days_lost, made_late, order }) =>
    h("li", null,
      h("div", null,
        h("b", null, title),
        h("p", null, caseId ? `It would finish on ${day(order.finish)}, and be ${days(days_saved)} less late.` : `Saves ${days(days_saved)} late in all, after what it costs.`),
        h("small", null, days_lost < 0.05 ? "It costs the other orders nothing." : `It costs the other orders ${days(days_lost)} late in all.`,
          made_late.length > 0 && [" It makes these likely late: ", made_late.slice(0, ORDERS_UNFOLDED).map((each, n) => [n > 0 && ", ", h("a", { href: link(each) }, each.case_id)]),
            made_late.length > ORDERS_UNFOLDED ? ` and ${number(made_late.length - ORDERS_UNFOLDED)} more.` : "."])),
      h("button", { onclick: () => tryOut(messages) }, "See who moves"));
  return [
    notesOf(answer),
    answer.suggestions.length ? h("ol.entries", null, answer.suggestions.map(row)) : h("p", null, "Neither rushing nor an extra shift would save any days late."),
  ];
}
