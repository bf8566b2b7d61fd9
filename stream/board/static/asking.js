// Asking the model: a field for a value, and a place that shows the answer.

import { h, options, show } from "./dom.js";
import { capital } from "./words.js";

/**
 * Gives a function that a page calls at each update. `facts` is all that the answer depends on, and
 * `ask` resolves to what is shown. It asks only if the facts have changed or the last try failed.
 */
export function answering(place) {
  let latest;
  return async (facts, ask) => {
    const mine = { facts: JSON.stringify(facts) }, isNew = mine.facts !== latest?.facts;
    if (!isNew && !latest.hasFailed) return;
    if (isNew) show(place, h("p.aside", null, "Working it out…"));
    latest = mine;
    const answer = await ask().catch((error) => {
      mine.hasFailed = true;
      return h("p.fault", null, capital(error.message));
    });
    if (latest === mine) show(place, answer);
  };
}

export const field = (label, control) => h("label", null, label, control);

/** A list of the values that the model knows, or a box for a number. */
export function valueField({ values }, blank, attributes, value = "") {
  if (!values) return h("input", { ...attributes, type: "number", step: "any", placeholder: blank, value });
  return h("select", attributes, options([...new Set(["", ...values, value])].map((each) => [each, each || blank]), value));
}
