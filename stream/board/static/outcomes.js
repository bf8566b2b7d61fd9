// What a quote, a scenario or a suggested move would do to the orders.

import { periodTimes, periodTitle } from "./availability.js";
import { card, figure, h, table } from "./dom.js";
import { link } from "./orders-table.js";
import { chance, count, day, hasPassed, number, rounded, span, when } from "./words.js";

const ORDERS_UNFOLDED = 8, ORDERS_LISTED = 200;

export const notesOf = ({ notes }) => notes.map((note) => h("p.fault", null, note));
export const asOf = ({ timestamp }) => h("p.aside", null, `For the floor as it was on ${when(timestamp)}. Nothing has been booked or changed.`);
export const days = (value) => count(rounded(value), "day");
/** The list counts a dormant order once it is overdue, but no move would change its finish. */
export const outOf = ({ orders }) => `Of ${count(orders, "open order")}, without dormant ones`;
const fromTo = (before, after) => (before === after ? after : `${before} → ${after}`);

export function scenarioOutcome(result) {
  const { as_it_is: before, scenario: after, gains, losses, new_orders } = result;
  const pair = (name) => {
    const inWords = (value) => number(rounded(value)), by = rounded(after[name]) - rounded(before[name]);
    return [fromTo(inWords(before[name]), inWords(after[name])), by ? `${inWords(Math.abs(by))} ${by > 0 ? "more" : "fewer"} than as it is` : "The same as it is"];
  };
  const shift = [...gains, ...losses].reduce((sum, order) => sum + order.days, 0);
  return [
    notesOf(result),
    h("div.figures", null,
      before.days_late + after.days_late > 0 && [
        figure("Orders late or likely late", ...pair("late_orders")), figure("Days late, in all", ...pair("days_late")),
      ],
      figure("Orders that move", `${number(gains.length)} sooner, ${number(losses.length)} later`,
        [outOf(before), shift !== 0 && `. On balance ${slip({ days: shift })} in all.`])),
    new_orders.length > 0 && card("New orders", movedOrders(new_orders)),
    h("div.columns.even", null,
      card("Who gains", gains.length ? movedOrders(gains) : h("p", null, "No order finishes sooner.")),
      card("Who loses", losses.length ? movedOrders(losses) : h("p", null, "No order finishes later."))),
    asOf(result),
  ];
}

export function movedOrders(orders) {
  const columns = orders.some((order) => order.due) ? 3 : 2;
  const list = (some) => table("moved", ["Order", "Finish", "Risk of being late"].slice(0, columns), some.map((order) => movedRow(order).slice(0, columns)));
  const rest = orders.slice(ORDERS_UNFOLDED, ORDERS_LISTED), left = orders.length - ORDERS_LISTED;
  return [
    list(orders.slice(0, ORDERS_UNFOLDED)),
    rest.length > 0 && h("details", null, h("summary", null, `${number(orders.length - ORDERS_UNFOLDED)} more`), list(rest), left > 0 && h("p.aside", null, `${number(left)} others move less.`)),
  ];
}

const slip = ({ days: by }) => `${span(by)} ${by > 0 ? "later" : "sooner"}`;
const risks = ({ late_probability: risk, late_probability_before: before }) => fromTo(chance(before ?? risk), chance(risk));

function movedRow(order) {
  const { case_id, due, finish, finish_before } = order;
  return [
    [finish_before ? h("a", { href: link(order) }, case_id) : case_id, due && h("small", null, `Due ${day(due)}`)],
    [day(finish), finish_before && h("small", null, slip(order))],
    !due ? "No due date" : hasPassed(order.due) ? "Already late" : risks(order),
  ];
}

/** `tryOut` takes a move's messages. With `isForOrder`, each move is told by what it does for that order. */
export function suggestedMoves(answer, tryOut, isForOrder) {
  const gain = (order) => `It would finish on ${day(order.finish)}, ${slip(order)}.${hasPassed(order.due) ? "" : ` Risk of being late: ${risks(order)}.`}`;
  const name = (title, [shift]) => (shift.type === "availability" ? [h("b", null, periodTitle(shift)), `, ${periodTimes(shift)}`] : h("b", null, title));
  const row = ({ title, messages, days_saved, days_lost, made_late, order }) =>
    h("li", null,
      h("div", null,
        name(title, messages),
        h("p", null, isForOrder ? gain(order) : `The floor would be ${days(days_saved)} less late in all.`),
        h("small", null, days_lost < 0.05 ? "It costs the other orders nothing." : `${isForOrder ? "It adds" : "That is after it adds"} ${days(days_lost)} late to other orders.`,
          made_late.length > 0 && [" It makes these likely late: ", made_late.slice(0, ORDERS_UNFOLDED).map((each, n) => [n > 0 && ", ", h("a", { href: link(each) }, each.case_id)]),
            made_late.length > ORDERS_UNFOLDED ? ` and ${number(made_late.length - ORDERS_UNFOLDED)} more.` : "."])),
      h("button", { onclick: () => tryOut(messages) }, "See who moves"));
  const none = answer.as_it_is.days_late
    ? "Neither rushing nor an extra shift would save any days late."
    : ["No open order has a due date that it is expected to miss. If your orders have none, the setting ", h("code", null, "target_days"), " gives them one."];
  return [notesOf(answer), answer.suggestions.length ? h("ol.entries", null, answer.suggestions.map(row)) : h("p", null, none)];
}
