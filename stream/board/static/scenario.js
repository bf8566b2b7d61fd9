// Putting a scenario together from changes, each of which is a message that has not happened.

import { answering, field } from "./asking.js";
import { periodFields, periodOf, periodTimes, periodTitle, resourceField } from "./availability.js";
import { card, h, options, show } from "./dom.js";
import { scenarioOutcome } from "./outcomes.js";
import { post } from "./server.js";
import { count, day, fromLocalTime } from "./words.js";

const MOST_COPIES = 50, MOST_MACHINES = 20;

/** Each is {message, copies}. They outlast a look at another page. */
let changes = [];

export function tryOut(messages) {
  changes = messages.map((message) => ({ message }));
  location.hash = "#planning?tab=scenario";
}

/** Any text will do as a value, since sales also quote parts that are new. */
export function orderFields({ attributes }) {
  const input = ({ values }, n) => (values
    ? [h("input", { name: `${n}`, list: `values-${n}`, autocomplete: "off" }), h("datalist", { id: `values-${n}` }, values.map((value) => h("option", { value })))]
    : h("input", { name: `${n}`, type: "number", step: "any" }));
  return [attributes.map((choice, n) => choice.describes_order && field(choice.name, input(choice, n))), field("Wanted by", h("input", { name: "due", type: "date", max: "9999-01-01" }))];
}

export function orderOf(form, { attributes }) {
  const given = new FormData(form), pairs = attributes.map(({ name, values }, n) => [name, given.get(`${n}`)?.trim(), values]);
  return {
    attributes: Object.fromEntries(pairs.filter(([, text]) => text).map(([name, text, values]) => [name, values ? text : +text])),
    due: given.get("due") ? fromLocalTime(`${given.get("due")}T23:59`) : null,
  };
}

/** Each kind has a label, its fields, and the message that its form gives. */
function kindsOf({ choices, centres }) {
  const order = () => field("Order", h("input", { name: "order", required: "" }));
  const howMany = (name, max) => field("How many", h("input", { name, type: "number", min: 1, max, value: 1, required: "" }));
  const period = (available) => [() => periodFields(centres), (form) => ({ type: "availability", available, ...periodOf(form) })];
  return [
    ["A breakdown or closure", ...period(false)],
    ["An extra shift", ...period(true)],
    centres.length > 0 && ["Another machine", () => [field("Like", resourceField(centres)), howMany("count", MOST_MACHINES)],
      ({ elements }) => ({ type: "machine", like: elements.resource.value, count: +elements.count.value })],
    ["Rush an order", order, ({ elements }) => ({ type: "rush", case_id: elements.order.value.trim() })],
    ["Hold an order", order, ({ elements }) => ({ type: "order", case_id: elements.order.value.trim(), status: "held" })],
    ["New orders", () => [orderFields(choices), howMany("copies", MOST_COPIES)], (form) => ({ type: "order", ...orderOf(form, choices) })],
  ].filter(Boolean);
}

function described({ message, copies }) {
  if (copies) return [count(copies, "new order"), [...Object.values(message.attributes), ...(message.due ? [`wanted by ${day(message.due)}`] : [])].join(" · ")];
  if (message.type === "availability") return [periodTitle(message), periodTimes(message)];
  if (message.type === "machine") return [`${count(message.count, "more machine")} like ${message.like}`];
  return [`${message.type === "rush" ? "Rush" : "Hold"} ${message.case_id}`];
}

export function scenarioTab(known) {
  const [list, fields, place] = [h("div"), h("div.fields"), h("div", { "aria-live": "polite" })], answer = answering(place), kinds = kindsOf(known);
  const kind = h("select", { onchange: offerFields }, options(kinds.map(([label], n) => [n, label])));

  function offerFields() {
    fields.replaceChildren();
    show(fields, kinds[kind.value][1]());
  }

  function add(event) {
    event.preventDefault();
    update([...changes, { message: kinds[kind.value][2](event.target), copies: +(event.target.elements.copies?.value ?? 0) }]);
  }

  function update(latest) {
    changes = latest;
    const row = (change) => {
      const [title, detail] = described(change);
      return h("li", null, h("div", null, h("b", null, title), h("small", null, detail)), h("button", { onclick: () => update(changes.filter((each) => each !== change)) }, "Remove"));
    };
    list.replaceChildren(h("ol.entries", null, changes.map(row)));
    answer(changes, outcome);
  }

  offerFields();
  update(changes);
  return [card("Changes", list, h("form.ask.roomy", { onsubmit: add }, field("Change", kind), fields, h("button.main", null, "Add and compare"))), place];
}

async function outcome() {
  let made = 0;
  const sent = changes.flatMap((change) => Array.from({ length: change.copies || 1 }, () =>
    ({ change, message: change.copies ? { ...change.message, case_id: `New order ${++made}` } : change.message })));
  // The server names a fault by the number of its message, which the planner has never seen.
  const explained = (error) => {
    throw new Error(error.message.replace(/^message (\d+): (\w+: )?/, (_, n) => `${described(sent[n - 1].change)[0]}: `));
  };
  return sent.length > 0 && scenarioOutcome(await post("scenario", { messages: sent.map(({ message }) => message) }).catch(explained));
}
