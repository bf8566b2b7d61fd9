// Where an order will wait, and what would get it through sooner.

import { answering } from "./asking.js";
import { card, h, table } from "./dom.js";
import { suggestedMoves } from "./outcomes.js";
import { tryOut } from "./scenario.js";
import { address, get } from "./server.js";
import { forecastOf } from "./why.js";
import { count, hours, localTime, plant } from "./words.js";

const AT_RISK = ["overdue", "likely late", "could slip"];

/** The queues move on even while the forecast stays, so an answer lasts an hour at most. */
const factsOf = (order) => [forecastOf(order), localTime(plant.clock).slice(0, 13)];

export function waitsCard(id) {
  const place = h("div"), answer = answering(place);
  const draw = (order) => answer(factsOf(order), () => get("waits", { case_id: id }).then(waits));
  return { node: card("Where it will wait", place), draw, suits: (order) => order.has_queues && order.outlook.state === "open" };
}

function waits({ steps }) {
  const queued = steps.filter((step) => step.centre), total = (name) => steps.reduce((sum, step) => sum + step[name], 0);
  if (!steps.length) return h("p", null, "Its place in the queues cannot be told. It may have finished, or many later orders have been served before it.");
  const row = ({ activity, centre, wait_hours, orders_ahead, hours_ahead }) => [
    [h("a", { href: address("#capacity", { centre }) }, centre), activity !== centre && h("small", null, activity)],
    wait_hours ? hours(wait_hours) : "None",
    orders_ahead < 0.5 ? "Probably no order" : [count(Math.round(orders_ahead), "order"), h("small", null, `${hours(hours_ahead)} of work`)],
  ];
  return [
    queued.length ? table("waits", ["At", "Wait", "Behind"], queued.map(row)) : h("p", null, "None of its steps has a queue."),
    h("p.aside", null, `Until its expected finish it waits ${hours(total("wait_hours"))} in queues, and its steps take ${hours(total("work_hours"))}. Hours are working hours.`),
  ];
}

export function helpCard(id) {
  const place = h("div", { "aria-live": "polite" }), answer = answering(place);
  const button = h("button", { onclick: () => (button.hidden = true) && draw(order) }, "Try rushing it, and extra shifts");
  let order;

  function draw(latest) {
    order = latest;
    if (button.hidden) answer(factsOf(order), async () => suggestedMoves(await get("suggestions", { case_id: id }), tryOut, true));
  }

  return { node: card("What would help", button, place), draw, suits: ({ level, outlook }) => AT_RISK.includes(level) && outlook.state === "open" };
}
