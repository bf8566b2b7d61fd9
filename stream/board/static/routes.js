// The routes by which the plant works, for any order or for one with given attributes.

import { card, h, show } from "./dom.js";
import { address, get } from "./server.js";
import { answering, valueField } from "./why.js";
import { chance, count, span } from "./words.js";

export function routesPage() {
  const [form, place] = [h("form.ask.wide", { onsubmit: ask }), h("div")], answer = answering(place);
  let choices;

  function ask(event) {
    event?.preventDefault();
    const given = [...new FormData(form)].filter(([, value]) => value).map(([n, value]) => `${choices[n].name}=${value}`);
    answer(get("routes", { given }), (found) => routes(found, given));
  }

  function draw(known) {
    if (choices) return;
    choices = known.attributes.filter((choice) => choice.describes_order);
    const fields = choices.map((choice, n) => h("label", null, choice.name, valueField(choice, "Any", { name: `${n}` })));
    show(form, fields.length > 0 && [fields, h("button", null, "Show routes")]);
    ask();
  }

  const headline = h("div.headline", null, h("h1", null, "How orders go through the plant"),
    h("p", null, "The routes that the model expects. Describe an order, such as a new part, to see its own."));
  return { title: "Routes", node: h("div", null, headline, form, place), draw, load: () => choices ?? get("choices") };
}

function routes({ routes, lead_days: [low, middle, high], conformance, notes }, given) {
  const row = (route) =>
    h("li", null, h("b", null, chance(route.probability)),
      h("div", null, [...route.activities, ...(route.ends ? [] : ["and on"])].join("\u00a0→ "),
        h("small", null, `${count(route.activities.length, "step")} · about ${span(route.days)} · taken by ${count(route.cases, "past order")}`)));
  return [
    notes.map((note) => h("p.fault", null, note)),
    h("div.figures", null,
      h("div.figure", null, h("span", null, "Expected lead time"), h("b", null, span(middle)), h("small", null, `Most likely ${span(low)} to ${span(high)}`)),
      h("div.figure", null, h("span", null, "Moves on the graph"), h("b", null, `${Math.round(100 * conformance.moves_shown)}%`), h("small", null, `Of all that ${count(conformance.cases, "past order")} made`))),
    h("div.columns", null,
      card("The likeliest routes", h("ol.routes", null, routes.map(row))),
      card("Steps and moves",
        h("p", null, "An arrow gives the chance of that move, and the usual time until its step is done. Orange arrows go back."),
        h("img.graph", { src: address("routes.svg", { given }), alt: "The likeliest routes, as a graph of steps" }))),
  ];
}
