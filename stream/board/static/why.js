// What pushes an order's forecast, and what would change it.

import { answering, valueField } from "./asking.js";
import { card, h, options } from "./dom.js";
import { get, post } from "./server.js";
import { capital, chance, day, plant, roughly, span, when } from "./words.js";

const FACTORS_SHOWN = 6;
const LEAST_DAYS = 1 / 1440;

/** An answer must not outlive the forecast that it started from. */
export const forecastOf = ({ revision, level, outlook }) => [plant.model, revision, level, roughly(outlook.finish.p50), chance(outlook.late_probability)];

export function whyCard(id) {
  const place = h("div"), answer = answering(place);
  const draw = (order) => answer(forecastOf(order), () => get("explain", { case_id: id }).then(explanation));
  return { node: card("What pushes the forecast", place), draw };
}

/** A step is named with its time, by which it can be found among the steps done. */
function explanation({ lost_time, factors, caution }) {
  const doneOn = (done) => h("small", null, `Done ${when(done)}`);
  const label = ({ kind, name, label, done }) => (kind === "step" ? [`How ${name} went`, doneOn(done)] : capital(label));
  const strongest = factors.filter((factor) => Math.abs(factor.days) >= LEAST_DAYS).slice(0, FACTORS_SHOWN);
  const rows = strongest.map((factor) => [label(factor), factor.days, toGo(factor.days), points(factor.risk_points)]);
  return [
    h("h3", null, "Where it lost time"),
    lost_time.length
      ? h("ul.lost", null, lost_time.slice(0, FACTORS_SHOWN).map(({ kind, label, done }) => h("li", null, `${label}.`, kind === "step" && doneOn(done))))
      : h("p", null, "No step so far took clearly longer than usual."),
    h("h3", null, "The time that remains, against similar orders"),
    rows.length ? effects(rows) : h("p", null, "Nothing sets this order apart from others at the same step."),
    h("p.aside", null, caution),
  ];
}

export function whatIfCard(id) {
  const [form, place] = [h("div"), h("div", { "aria-live": "polite" })], [offer, answer] = [answering(form), answering(place)];
  let order, question;

  function draw(latest) {
    order = latest;
    offer([plant.model, order.next_step], async () => whatIfForm(whatCanChange(await get("choices"), order), question, ask));
    if (question) ask(question);
  }

  function ask(asked) {
    const { name, value, step } = (question = asked);
    answer([question, forecastOf(order)], async () => {
      if (step && step !== order.next_step) return h("p", null, `${step} is no longer the next step, so its machines are no longer compared.`);
      const found = value ? post("what-if", { case_id: id, changes: { [name]: value } }) : get("sweep", { case_id: id, attribute: name });
      return comparison(await found, order.level === "overdue");
    });
  }

  return { node: card("What if", form, place), draw };
}

/** What a planner can most readily change comes first. */
function whatCanChange({ attributes }, { next_step: step, next_machines: values, done }) {
  return [
    ...(values.length > 1 ? [{ name: "resource", label: `Machine for ${step}`, values, step }] : []),
    ...attributes.filter((choice) => choice.describes_order),
    ...attributes.filter((choice) => done.length && !choice.describes_order).map((choice) => ({ ...choice, label: `${choice.name}, as last booked` })),
  ];
}

function whatIfForm(choices, question, ask) {
  if (!choices.length) return h("p", null, "The model knows no attributes or machines to vary.");
  const asked = choices.findIndex(({ name, step }) => name === question?.name && step === question.step);
  const names = options(choices.map(({ name, label }, n) => [n, label ?? name]), asked);
  const [which, slot] = [h("select", { "aria-label": "Change", "onchange": () => offerValues() }, names), h("span")];
  function offerValues(value) {
    const choice = choices[which.value];
    slot.replaceChildren(valueField(choice, choice.step ? "Every machine" : "Usual values", { "aria-label": "Value" }, value));
  }
  function submit(event) {
    event.preventDefault();
    const { name, step } = choices[which.value];
    ask({ name, step, value: slot.firstChild.value });
  }
  offerValues(asked < 0 ? "" : question.value);
  return h("form.ask.wide", { onsubmit: submit }, which, slot, h("button", null, "Compare"));
}

function comparison({ forecast, scenarios, notes, caution }, isOverdue) {
  const lateness = (risk) => (risk === null ? "" : isOverdue ? ", already late" : `, ${chance(risk)} risk`);
  const outcome = ({ finish, late_probability }) => `${day(finish)}${lateness(late_probability)}`;
  const rows = scenarios.map((each) => [Object.values(each.changes).join(", "), each.days, moved(each.days), outcome(each.forecast)]);
  return [effects([["As it is", 0, "", outcome(forecast)], ...rows]), notes.map((note) => h("p", null, note)), h("p.aside", null, caution)];
}

function points(risk) {
  const whole = Math.round(risk ?? 0);
  return whole ? `risk ${whole > 0 ? "+" : "−"}${Math.abs(whole)} ${Math.abs(whole) > 1 ? "points" : "point"}` : "";
}

const toGo = (days) => `${span(days)} ${days > 0 ? "more" : "less"} to go`;
const moved = (days) => (Math.abs(days) < LEAST_DAYS ? "no change" : `${span(days)} ${days > 0 ? "later" : "sooner"}`);

/** Each row has a label, the days for its bar, the effect in words and a remark. */
function effects(rows) {
  const most = Math.max(LEAST_DAYS, ...rows.map(([, days]) => Math.abs(days)));
  return h("table.effects", null, h("tbody", null, rows.map(([label, days, effect, remark]) =>
    h("tr", null,
      h("th", { scope: "row" }, label),
      h("td", { "aria-hidden": "true" }, h("div.push", null, h(days > 0 ? "i.later" : "i.sooner", { style: { width: `${(50 * Math.abs(days)) / most}%` } }))),
      h("td", null, effect, h("small", null, remark))))));
}
