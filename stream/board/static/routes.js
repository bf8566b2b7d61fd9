// The routes by which the plant works, for any order or for one that the address describes.

import { answering, valueField } from "./asking.js";
import { card, figure, h, show } from "./dom.js";
import { address, get } from "./server.js";
import { count, number, odds, percent, plant, span } from "./words.js";

const ROUTES_UNFOLDED = 5;

export function routesPage(query) {
  const [form, place] = [h("form.ask.wide", { onsubmit: submit }), h("div", { "aria-live": "polite" })], answer = answering(place);
  let given = query.getAll("given"), known;

  function submit(event) {
    event.preventDefault();
    given = [...new FormData(form)].filter(([, value]) => value).map(([n, value]) => `${known.attributes[n].name}=${value}`);
    history.replaceState(null, "", address("#routes", { given }));
    ask();
  }

  function ask() {
    answer([plant.model, given], async () => routes(await get("routes", { given }), await graph(given)));
  }

  function field(choice, n) {
    const value = given.find((pair) => pair.startsWith(`${choice.name}=`))?.slice(choice.name.length + 1);
    return choice.describes_order && h("label", null, choice.name, valueField(choice, "Any", { name: `${n}` }, value));
  }

  function draw(choices) {
    if (!known) {
      const fields = choices.attributes.map(field);
      show(form, fields.some(Boolean) && [fields, h("button", null, "Show routes")]);
    }
    known = choices;
    ask();
  }

  const headline = h("div.headline", null, h("h1", null, "How orders go through the plant"),
    h("p", null, "The routes that the model expects. Describe an order, such as a new part, to see its own."));
  return { title: "Routes", node: h("div", null, headline, form, place), draw, load: () => known ?? get("choices") };
}

/** It is loaded before it is shown, so that a failure is tried again. */
async function graph(given) {
  const image = h("img.graph", { src: address("routes.svg", { given }), alt: "The likeliest routes, as a graph of steps" });
  await image.decode().catch(() => {
    throw new Error("The graph did not load.");
  });
  return h("a", { href: image.src, target: "_blank", title: "Open at full size" }, image);
}

function routes({ routes, lead_days: [low, middle, high], conformance: { cases, moves_shown }, notes }, drawing) {
  const list = (some) => h("ol.routes", null, some.map(routeRow)), rarer = routes.slice(ROUTES_UNFOLDED);
  const taken = routes.reduce((sum, route) => sum + route.cases, 0);
  return [
    notes.map((note) => h("p.fault", null, note)),
    h("div.figures", null,
      figure("Expected lead time", span(middle), [`8 in 10 take ${span(low)} to ${span(high)}, under the usual load. `, h("a", { href: "#planning?tab=quote" }, "Get a quote for today")]),
      figure("Past orders on these routes", `${number(taken)} of ${number(cases)}`, "From start to end, step for step"),
      figure("Moves on the graph", percent(moves_shown), `Of all that ${count(cases, "past order")} made`)),
    h("div.columns", null,
      card("Steps and moves",
        h("p", null, "An arrow gives the chance of that move, and the usual time until its step is done. Orange arrows go back."), drawing),
      card("The likeliest routes", list(routes.slice(0, ROUTES_UNFOLDED)),
        rarer.length > 0 && h("details", null, h("summary", null, count(rarer.length, "rarer route")), list(rarer)))),
  ];
}

function routeRow({ probability, activities, ends, days, cases }) {
  return h("li", null, h("b", null, odds(probability)),
    h("div", null, [...activities, ...(ends ? [] : ["and on"])].join("\u00a0→ "),
      h("small", null, `${count(activities.length, "step")} · about ${span(days)}`, ends && ` · taken by ${cases ? count(cases, "past order") : "no past order"}`)));
}
