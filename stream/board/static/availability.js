// The closures, breakdowns and extra shifts in force, and the form that adds or changes one.

import { field } from "./asking.js";
import { card, h, options, show } from "./dom.js";
import { address, send } from "./server.js";
import { DAY, capital, day, fromLocalTime, hasPassed, hour, localTime, plant, when } from "./words.js";

const WHOLE_PLANT = " "; // No name is blank.

/** A list of the machines by work centre, after the choices that come `first`. */
export function resourceField(centres, chosen, first = []) {
  const names = ({ centre, machines }) => [...(machines.length > 1 && first.length ? [[centre, `All of ${centre}`]] : []), ...machines.map((name) => [name, name])];
  return h("select", { name: "resource", required: "" }, options(first, chosen), centres.map((each) => h("optgroup", { label: each.centre }, options(names(each), chosen))));
}

/** Unless it is given, the period is a day from now. */
export function periodFields(centres, { resource, start = plant.clock, end = +new Date(plant.clock) + DAY } = {}) {
  const time = (name, value) => h("input", { name, type: "datetime-local", required: "", max: "9999-01-01T00:00", value: localTime(value) });
  const first = [["", "Choose…"], [WHOLE_PLANT, "The whole plant"]]; // One click must not close the plant.
  return [field("Where", resourceField(centres, resource === null ? WHOLE_PLANT : resource, first)), field("From", time("start", start)), field("Until", time("end", end))];
}

export function periodOf({ elements: { resource, start, end } }) {
  return { resource: resource.value === WHOLE_PLANT ? null : resource.value, start: fromLocalTime(start.value), end: fromLocalTime(end.value) };
}

export function periodTitle({ resource, available }) {
  return available ? `Extra shift for ${resource ?? "the whole plant"}` : resource ? `${resource} is down` : "The plant is closed";
}

export const periodTimes = ({ start, end }) => `${when(start)} to ${day(start) === day(end) ? hour(end) : when(end)}`;

export function availabilityCard(refresh) {
  const [list, editor, note, reply] = [h("div"), h("div"), h("p.aside"), h("div", { role: "status" })];
  const add = h("button", { hidden: "", onclick: () => edit({}) }, "Add a breakdown, closure or shift");
  let known, isSending;

  function edit(entry) {
    const kinds = [["false", "Down or closed"], ["true", "Extra shift"]];
    const form = h("form.ask.wide.roomy", { onsubmit: (event) => save(event, entry.id) },
      field("What", h("select", { name: "available" }, options(kinds, `${entry.available}`))),
      periodFields(known.centres, entry),
      h("div.actions", null, h("button.main", null, entry.id ? "Save the change" : "Save"), h("button", { type: "button", onclick: close }, "Cancel")));
    editor.replaceChildren(form, h("p.aside", null, "This changes everybody's forecasts and alerts. To try it out first, use a ", h("a", { href: "#planning?tab=scenario" }, "scenario"), "."));
    reply.replaceChildren();
    add.hidden = true;
    form.elements[0].focus();
  }

  function close() {
    editor.replaceChildren();
    add.hidden = false;
    add.focus({ preventScroll: true });
  }

  async function save(event, id) {
    event.preventDefault();
    const entry = { available: event.target.elements.available.value === "true", ...periodOf(event.target) };
    if (await tell(id ? "PUT" : "POST", id, entry, "Saved.")) close();
  }

  async function tell(method, id, entry, done) {
    if (isSending) return false;
    isSending = true;
    show(reply, h("p.aside", null, "Sending…"));
    const fault = await send(method, address("board/availability", { id }), entry).then(() => null, (error) => error);
    show(reply, fault ? h("p.fault", null, capital(fault.message)) : h("p.aside", null, `${done} The list and the forecasts follow in a moment.`));
    isSending = false;
    refresh();
    return !fault;
  }

  function row(entry) {
    const state = hasPassed(entry.end) ? "Over" : hasPassed(entry.start) && "Now";
    const button = (label, onclick) => h("button", { "data-key": `${entry.id} ${label}`, onclick }, label);
    const withdraw = () => confirm(`Withdraw "${periodTitle(entry)}", ${periodTimes(entry)}?`) && tell("DELETE", entry.id, undefined, "Withdrawn.");
    return h("li", null,
      h("div", null, h("b", null, periodTitle(entry)), state && h("span.tag", null, state), h("small", null, periodTimes(entry))),
      entry.is_from_board ? h("div.actions", null, button("Change", () => edit(entry)), button("Withdraw", withdraw)) : h("small", null, "Sent by another system"));
  }

  function draw(latest, isSimulated) {
    if (!known) add.hidden = false; // The form needs the machines.
    known = latest;
    show(list, known.entries.length ? h("ul.entries", null, known.entries.map(row)) : h("p", null, "None is planned."));
    show(note, !isSimulated && known.centres.length > 0 && "On this plant only an entry for the whole plant moves dates. One for a machine is kept, and counts in scenarios.");
  }

  return { node: card("Breakdowns, closures and extra shifts", list, editor, reply, add, note), draw };
}
