// One order's page.

import { card, figure, h, show } from "./dom.js";
import { forecastChart } from "./forecast-chart.js";
import { helpCard, waitsCard } from "./order-queues.js";
import { lastList } from "./orders.js";
import { pill } from "./orders-table.js";
import { get, post } from "./server.js";
import { whatIfCard, whyCard } from "./why.js";
import { against, alertName, capital, chance, count, day, daysBetween, hour, number, plant, range, roughly, span, stateName, when } from "./words.js";

const STEPS_UNFOLDED = 6;
const SNOOZES = [["1 day", 24], ["3 days", 72], ["1 week", 168]];
const CONDITIONS = { "held": ". If released now:", "probably done": ". Only if it goes on:" };
const RULE_STATES = {
  "violated": ["red", "Broken"],
  "possibly violated": ["yellow", "Still to do"],
  "possibly satisfied": ["green", "Kept so far"],
  "satisfied": ["green", "Kept"],
};

export function orderPage(query, refresh) {
  const id = query.get("id") ?? "";
  const [head, alerts, soon, chart, rules] = Array.from({ length: 5 }, () => h("div"));
  const [later, past, why, whatIf] = [fold("details"), fold("details.card"), whyCard(id), whatIfCard(id)];
  const [waits, help] = [waitsCard(id), helpCard(id)];
  const reply = h("p.reply", { role: "status" }), ahead = card("Still to come", soon, later.node);
  const columns = h("div.columns", { hidden: "" },
    h("div", null, ahead, waits.node, whatIf.node, rules, past.node), h("div", null, help.node, card("How the forecast has moved", chart), why.node));

  async function answer(alert, hours) {
    reply.textContent = "Sending…";
    const sent = post("board/acknowledge", { case_id: id, alert_id: alert.id, snooze_hours: hours });
    reply.textContent = await sent.then(() => (hours ? "Snooze sent." : "Acknowledgement sent."), (error) => error.message);
    refresh();
  }

  function draw(order) {
    const { outlook } = order, canAsk = plant.model && outlook.finish && outlook.state !== "probably done";
    show(head, heading(order), figures(order), outlook.state === "probably done" ? probablyFinished(order) : order.shortfall && stillOwed(order.shortfall));
    show(alerts, outlook.alerts.length > 0 && card("Alerts", h("ul.alerts", null, outlook.alerts.map((alert) => alertRow(alert, answer)))));
    const coming = order.ahead.map((step, n) => stepRow("ahead", step, roughly, n === 0 && step.activity === order.done.at(-1)?.activity));
    const rest = coming.splice(STEPS_UNFOLDED);
    ahead.hidden = !outlook.finish;
    show(soon, h("ol.timeline", null, nowRow(order), coming));
    later.draw(rest.length > 0 && count(rest.length, "later step"), h("ol.timeline", null, rest));
    show(rules, order.rules.length > 0 && card("Rules", h("ul.rules", null, order.rules.map(ruleRow))));
    past.draw(order.done.length > 0 && h("h2", null, `${count(order.done.length, "step")} done`), stepsDone(order));
    if (columns.hidden) past.node.open = !outlook.finish;
    columns.hidden = false;
    show(chart, forecastChart(order, chart.clientWidth));
    for (const question of [waits, help, whatIf, why]) {
      question.node.hidden = !canAsk || question.suits?.(order) === false;
      if (!question.node.hidden) question.draw(order);
    }
  }

  const node = h("div.order", null, h("a.back", { href: lastList }, "← All orders"), head, alerts, reply, columns);
  return { title: id, node, draw, load: () => get("board/order", { case_id: id }) };
}

/** An update leaves it open or shut, as the planner has it. With no title it is hidden. */
function fold(name) {
  const [summary, content] = [h("summary"), h("div")], node = h(name, null, summary, content);
  function draw(title, ...children) {
    node.hidden = !title;
    show(summary, title);
    show(content, children);
  }
  return { node, draw };
}

function heading(order) {
  const { outlook, level, cancelled } = order;
  const hasSecondStatus = level === "overdue" && stateName(outlook.state);
  return h("div.headline", null,
    h("h1", null, h("bdi", null, outlook.case_id), " ", pill(level, outlook.state, cancelled), hasSecondStatus && pill(null, outlook.state)),
    attributeList(order, false));
}

function attributeList({ attributes, step_attributes }, isOfStep) {
  const chosen = Object.entries(attributes).filter(([name]) => step_attributes.includes(name) === isOfStep);
  return h("dl", null, chosen.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, `${value}`))));
}

function figures({ outlook: { state, finish, due, late_probability }, level, cancelled, done, clock }) {
  const goesOn = finish && state !== "probably done", ifReleased = state === "held" ? " if released now" : "";
  const end = goesOn ? finish.p50 : done.at(-1)?.end, left = due && daysBetween(clock, due);
  const result = due && end && !cancelled && against(daysBetween(due, end));
  return h("div.figures", null,
    goesOn ? figure(`Expected finish${ifReleased}`, day(end), `Most likely ${range(finish)}`) : end && figure("Last booking", when(end), result),
    due ? figure("Due", day(due), [`At ${hour(due)}`, goesOn && (left < 0 ? `, ${span(left)} ago` : `, in ${span(left)}`)]) : figure("Due", "No due date"),
    goesOn && due && figure(`Risk of being late${ifReleased}`, level === "overdue" ? "Already late" : capital(chance(late_probability)), `Expected ${result}`));
}

function probablyFinished({ outlook: { finish, due, late_probability } }) {
  return h("p.verdict", null, "It has been silent for so long that it probably finished at its last booking. ",
    due && `Allowing for that, the chance that it is late is ${chance(late_probability)}. `,
    `Only if it goes on would it finish on ${day(finish.p50)}. `, h("small", null, plant.inferred_end));
}

function stillOwed({ activity, done, ordered }) {
  return h("p.verdict", null, `${activity} has booked ${number(done)} of ${number(ordered)}, so the finish is for the rest. `,
    "If the rest will not be made, close the order. ", h("small", null, plant.inferred_end));
}

function alertRow(alert, answer) {
  const state = alert.snoozed_until ? `Snoozed until ${when(alert.snoozed_until)}` : alert.acknowledged ? "Acknowledged" : null;
  const button = (label, hours) =>
    h("button", { "data-key": `${alert.id} ${label}`, "aria-label": hours && `Snooze ${label}`, "onclick": () => answer(alert, hours) }, label);
  const acknowledge = button("Acknowledge");
  acknowledge.ariaDisabled = `${alert.acknowledged}`; // `disabled` would drop the keyboard's focus
  return h(state ? "li.seen" : "li", null,
    h("div", null,
      h("b", null, alertName(alert.kind)), h("small", null, ` raised on ${when(alert.since)}`), state && h("span.tag", null, state),
      h("p", null, alert.message)),
    h("div.actions", null, acknowledge, h("div.actions", null, h("small", null, "Snooze"), SNOOZES.map(([label, hours]) => button(label, hours)))));
}

function nowRow({ done, clock, outlook }) {
  const last = done.at(-1), silence = last ? `${span(Math.max(0, daysBetween(last.end, clock)))} since ${last.activity}` : "Not started";
  return h("li.now", null, h("div", null, h("b", null, "Now"), h("small", null, silence, CONDITIONS[outlook.state])));
}

function stepsDone(order) {
  return [
    h("ol.timeline", null, order.done.map((step) => stepRow("done", step, when))),
    order.step_attributes.length > 0 && [h("h3", null, "As last booked"), attributeList(order, true)],
  ];
}

/** `goesOn` marks more bookings on the last step, which the list passes over for its next step. */
function stepRow(kind, { activity, resources, bookings, end }, inWords, goesOn) {
  const notes = [...(goesOn ? ["The rest of this step"] : []), ...resources.filter((name) => name !== activity), ...(bookings > 1 ? [`${bookings} bookings`] : [])];
  return h(`li.${kind}`, null,
    h("div", null, h("b", null, activity), h("small", null, notes.join(" · "))),
    h("time", { datetime: end }, inWords(end)));
}

function ruleRow({ rule, sentence, state }) {
  const [tone, label] = RULE_STATES[state];
  return h("li", { title: rule }, h("span", null, sentence), h(`span.pill.${tone}`, null, label));
}
