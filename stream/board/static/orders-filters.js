// The list's search and filters. They are changed in place, so that a poll never closes an open one.

import { h, options, show } from "./dom.js";

const DUE = [["1", "Due within a day"], ["3", "Due within 3 days"], ["7", "Due within a week"], ["30", "Due within 30 days"]];

export const NO_FILTERS = { search: null, work_centre: null, next_step: null, due_within_days: null, attribute: [] };

/** How many of the search and the filters are set. */
export const filtersSet = (asked) => Object.keys(NO_FILTERS).flatMap((name) => asked[name]).filter(Boolean).length;

/** `change` takes the new values, and whether they are being typed. */
export function orderFilters(asked, change) {
  const search = h("input", {
    "type": "search", "aria-label": "Search", "placeholder": 'Order, part or "a phrase"', "value": asked.search, "maxlength": 600,
    "oninput": () => change({ search: search.value }, true),
  });
  const [fields, panel] = [h("form.fields", { onsubmit: (event) => event.preventDefault() }), h("div.filters")];
  const unfold = h("button.unfold", { "aria-expanded": "false", "onclick": () => (unfold.ariaExpanded = `${panel.classList.toggle("unfolded")}`) });
  const clear = h("button.clear", { onclick: () => (search.focus(), (search.value = ""), change(NO_FILTERS)) }, "Clear filters");
  panel.append(fields, clear);

  const plain = (name, label, blank, pairs) => choice(label, blank, pairs, asked[name], (value) => change({ [name]: value }));

  function ofAttribute({ name, values, has_more }) {
    const isMine = (pair) => pair.startsWith(`${name}=`), chosen = asked.attribute.find(isMine)?.slice(name.length + 1);
    const choose = (value) => change({ attribute: [...asked.attribute.filter((pair) => !isMine(pair)), ...(value ? [`${name}=${value}`] : [])] });
    return (has_more ? typed : choice)(name, `Any ${name}`, values.toSorted(natural).map(twice), chosen, choose);
  }

  function draw(found) {
    if (document.activeElement !== search) search.value = asked.search ?? "";
    const set = filtersSet({ ...asked, search: null });
    show(unfold, set ? `Filters (${set})` : "Filters");
    clear.hidden = !filtersSet(asked);
    if (fields.contains(document.activeElement)) return;
    // A filter from the address must show even if no order in this group has its attribute.
    const unknown = asked.attribute.filter((pair) => !found.attributes.some(({ name }) => pair.startsWith(`${name}=`)));
    show(fields,
      plain("due_within_days", "Due", "Any due date", DUE),
      (found.work_centres.length > 0 || asked.work_centre) && plain("work_centre", "Work centre", "Any work centre", found.work_centres.map(twice)),
      asked.next_step && plain("next_step", "Next step", "Any next step", found.next_steps.map(twice)),
      [...found.attributes, ...unknown.map((pair) => ({ name: pair.split("=")[0], values: [] }))].map(ofAttribute));
    fields.reset(); // A field that was not replaced still holds what the planner last chose.
  }

  return { search, unfold, panel, draw };
}

const twice = (value) => [value, value];
const natural = new Intl.Collator("en", { numeric: true }).compare;

function choice(label, blank, pairs, chosen, choose) {
  const stray = chosen && !pairs.some(([value]) => value === chosen) ? [twice(chosen)] : [];
  return h("select", { "aria-label": label, "oninput": (event) => choose(event.target.value) }, options([["", blank], ...pairs, ...stray], chosen ?? ""));
}

/** For an attribute with too many values to list. The commonest are suggested. */
function typed(label, blank, pairs, chosen, choose) {
  const id = `values-${encodeURIComponent(label)}`;
  return [
    h("input", { "aria-label": label, "placeholder": blank, "value": chosen, "list": id, "onchange": (event) => choose(event.target.value.trim()) }),
    h("datalist", { id }, options(pairs)),
  ];
}
