// The work centres, the bottleneck first, and the coming days and the queue of the one that is picked.

import { availabilityCard } from "./availability.js";
import { card, h, show, table } from "./dom.js";
import { link } from "./orders-table.js";
import { address, get } from "./server.js";
import { calendarDay, count, day, hasPassed, hour, hours, number, plant, rounded } from "./words.js";

const FULL = 0.9, BUSY = 0.7;

export function capacityPage(query, refresh) {
  const [head, list, detail] = [h("div"), h("div"), h("div")], availability = availabilityCard(refresh);
  const node = h("div.capacity", null, head, h("div.columns", null, h("div", null, list, availability.node), detail));
  let chosen = query.get("centre"), latest;

  /** Availability can be entered even where the queues cannot be told, as on a board with no model. */
  async function load() {
    const without = (error) => {
      if (![422, 501].includes(error.status)) throw error;
      return { notes: [error.message], centres: [] };
    };
    const [capacity, planned] = await Promise.all([get("capacity").catch(without), get("board/availability")]);
    return { capacity, planned };
  }

  function pick(name) {
    history.replaceState(null, "", address("#capacity", { centre: (chosen = name) }));
    draw(latest);
    detail.scrollIntoView({ block: detail.offsetLeft > list.offsetLeft ? "nearest" : "start" });
  }

  function draw({ capacity, planned }) {
    latest = { capacity, planned };
    const { centres, notes } = capacity, picked = centres.find(({ centre }) => centre === chosen) ?? centres[0];
    show(head, headline(capacity), notes.map((note) => h("p.fault", null, note)));
    show(list, picked && card("Work centres", h("ul.centres", null, centres.map((each) => centreRow(each, each === picked, pick))), picked.days.length > 0 && legend()));
    show(detail, picked && [picked.days.length > 0 && comingDays(picked), queue(picked)]);
    availability.draw(planned, capacity.is_proven);
  }

  return { title: "Capacity", node, load, draw };
}

function headline({ timestamp, is_proven, centres: [first] }) {
  if (!first?.waiting && !first?.total_wait_hours) return h("div.headline", null, h("h1", null, timestamp ? "No order is waiting" : "Capacity"));
  return h("div.headline", null,
    h("h1", null, h("bdi", null, first.centre), is_proven ? " is the bottleneck" : " has kept orders waiting longest"),
    h("p", null, is_proven
      ? `The open orders will wait longest there: ${hours(first.total_wait_hours)} in all. Hours are working hours.`
      : `The orders that are there now have waited ${hours(first.waited_hours)} in all. Hours are working hours.`));
}

const tone = ({ capacity_hours, busy }) => (!capacity_hours ? "closed" : busy >= FULL ? "orange" : busy >= BUSY ? "yellow" : "green");
const share = (busy) => `${Math.round(100 * busy)}%`;
const present = ({ waiting, work_hours }) => (waiting ? `${count(waiting, "order")}${work_hours === null ? "" : `, ${hours(work_hours)} of work`}` : "No order");

function centreRow(each, isPicked, pick) {
  const cell = (one) => h(`i.${tone(one)}`, { title: `${calendarDay(one.date)}: ${one.capacity_hours ? `${share(one.busy)} busy` : "not working"}` });
  const total = each.total_wait_hours === null
    ? each.waiting > 0 && `${hours(each.waited_hours)} waited`
    : each.total_wait_hours > 0 && `${hours(each.total_wait_hours)} of waits`;
  return h("li", null, h("button", { "data-key": each.centre, "aria-pressed": `${isPicked}`, "onclick": () => pick(each.centre) },
    h("span", null, h("b", null, each.centre), h("small", null, present(each))),
    h("span", null, each.days.length > 0 && h("span.strip", { "aria-hidden": "true" }, each.days.map(cell)), h("small", null, total))));
}

function legend() {
  const keys = [["green", `Under ${share(BUSY)} busy`], ["yellow", `Under ${share(FULL)}`], ["orange", `${share(FULL)} or more`], ["closed", "Not working"]];
  return [h("p.aside", null, "Each square is a day, from today."), h("ul.legend", null, keys.map(([name, label]) => h(`li.${name}`, null, label)))];
}

function comingDays({ centre, resources, days }) {
  const rows = days.filter((each) => each.capacity_hours).map((each) => [
    calendarDay(each.date),
    h(`div.load.${tone(each)}`, null, h("div", { "aria-hidden": "true" }, h("i", { style: { width: share(each.busy) } })), share(each.busy)),
    `${rounded(each.load_hours)} of ${rounded(each.capacity_hours)}`,
    each.wait_hours ? hours(each.wait_hours) : "None",
  ]);
  return card(`Coming days at ${centre}`,
    rows.length ? table("days", ["Day", "Busy", "Machine hours", "Wait on arrival"], rows) : h("p", null, `It does not work in the next ${count(days.length, "day")}.`),
    h("p.aside", null, resources.length > 0 && `${resources.join(", ")}. `, "The load includes the new orders that usually come in. The wait is for an order of usual priority, which does not wait for those of a lower one."));
}

function queue({ centre, resources, days, waiting, queue: orders }) {
  const [hasWork, hasTurn, hasDue] = ["work_hours", "wait_hours", "due"].map((name) => orders.some((order) => order[name] !== null));
  const turn = ({ wait_hours }) => (wait_hours === null ? "Passed over" : wait_hours ? `In ${hours(wait_hours)}` : "Now");
  const due = ({ due: time }) => h(hasPassed(time) ? "span.overdue" : "span", { title: hasPassed(time) && "Overdue" }, day(time));
  const rows = orders.map((order) => [
    [h("a", { "href": link(order), "data-key": link(order) }, order.case_id), order.activity !== centre && h("small", null, order.activity)],
    day(order.since) === day(plant.clock) ? hour(order.since) : day(order.since),
    ...(hasWork ? [hours(order.work_hours)] : []),
    ...(hasTurn ? [turn(order)] : []),
    ...(hasDue ? [order.due ? due(order) : "None"] : []),
  ]);
  return card(`Queue at ${centre}`,
    !days.length && resources.length > 0 && h("p.aside", null, `Its machines: ${resources.join(", ")}.`),
    rows.length ? table("queue", ["Order", "Here since", hasWork && "Work", hasTurn && "Its turn", hasDue && "Due"].filter(Boolean), rows) : h("p", null, "No order is here now."),
    waiting > rows.length && h("p", null, `And ${number(waiting - rows.length)} more. `, h("a", { href: address("#orders", { work_centre: centre }) }, "Show them in the list")),
    hasTurn && h("p.aside", null, "A turn allows for the orders that will come later and go first.",
      orders.some((order) => order.wait_hours === null) && " An order is passed over if many later ones have been served before it, so that its turn cannot be told."));
}
