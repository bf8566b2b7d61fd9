// Questions about what has not happened: a quote, a scenario, and the moves that would help most.

import { answering, field } from "./asking.js";
import { card, figure, h, options, show } from "./dom.js";
import { asOf, days, movedOrders, notesOf, outOf, suggestedMoves } from "./outcomes.js";
import { orderFields, orderOf, scenarioTab, tryOut } from "./scenario.js";
import { get, post } from "./server.js";
import { capital, chance, count, day, daysBetween, number, span } from "./words.js";

const TABS = new Map([
  ["quote", ["Quote", "What can we promise?", "The dates of a new order, if it were released now into today's queues.", quoteTab]],
  ["scenario", ["Scenario", "What if the floor were different?", "Mix any changes, and see them beside the floor as it is.", scenarioTab]],
  ["suggestions", ["Suggestions", "What would help most?", "Extra shifts where orders wait longest, and rushing the latest orders, each tried by itself.", suggestionsTab]],
]);

export function planningPage(query) {
  const current = TABS.has(query.get("tab")) ? query.get("tab") : "quote", [title, question, lead, tab] = TABS.get(current), body = h("div");
  const links = [...TABS].map(([name, [label]]) => h("a", { "href": `#planning?tab=${name}`, "aria-current": name === current && "page" }, label));
  const node = h("div.planning", null, h("div.switch", null, links), h("div.headline", null, h("h1", null, question), h("p", null, lead)), body);
  let known;

  async function load() {
    const [choices, { centres }] = await Promise.all([get("choices"), get("board/availability")]);
    return { choices, centres };
  }

  // An answer is for the moment at which it was asked, so an update changes nothing here.
  function draw(latest) {
    if (!known) show(body, tab((known = latest)));
  }

  return { title, node, draw, load: () => known ?? load() };
}

function quoteTab({ choices }) {
  const [steps, place] = [h("div.steps"), h("div", { "aria-live": "polite" })], answer = answering(place), route = [];
  const adding = h("select", { onchange: addStep }, options([["", "Add a step…"], ...choices.activities.map((name) => [name, name])]));

  function addStep() {
    route.push(adding.value);
    adding.value = "";
    drawRoute();
  }

  function drawRoute() {
    const step = (name, n) => h("button", { "type": "button", "aria-label": `Remove ${name}`, "onclick": () => route.splice(n, 1) && drawRoute() }, `${n + 1}. ${name} ×`);
    show(steps, route.length ? route.map(step) : h("small", null, "Leave blank what you do not know. With no route, it takes the usual one for such an order."));
  }

  function submit(event) {
    event.preventDefault();
    const asked = { ...orderOf(event.target, choices), route };
    answer(Date.now(), async () => quote(await post("quote", asked), asked.due));
  }

  drawRoute();
  const form = h("form.ask.roomy", { onsubmit: submit }, orderFields(choices), field("Route", adding), steps, h("button.main", null, "Get dates"));
  return [card("The order", form), place];
}

function quote(answer, due) {
  const { timestamp, route, late_probability, made_late, days_lost } = answer;
  const date = (label, time, note) => figure(label, day(time), `In ${span(daysBetween(timestamp, time))}. ${note}`);
  return [
    notesOf(answer),
    h("div.figures", null,
      date("50% sure", answer.p50, "Missed every other time."), date("80% sure", answer.p80, "Missed one time in five."), date("95% sure", answer.p95, "Missed one time in twenty."),
      due && figure(`Risk of missing ${day(due)}`, capital(chance(late_probability)))),
    card("What it does to the other orders",
      h("p", null, made_late.length ? `It would make ${count(made_late.length, "order")} likely late.` : "It would make no other order likely late.",
        days_lost >= 0.05 && ` It adds ${days(days_lost)} late in all.`),
      made_late.length > 0 && movedOrders(made_late)),
    card("Its route", h("p", null, route.filter((name, n) => name !== route[n - 1]).join("\u00a0→ "))),
    asOf(answer),
  ];
}

function suggestionsTab() {
  const place = h("div", { "aria-live": "polite" }), answer = answering(place);
  const ask = () => answer(Date.now(), async () => {
    const found = await get("suggestions"), { late_orders, days_late } = found.as_it_is;
    return [
      days_late > 0 && h("div.figures", null,
        figure("Orders late or likely late", number(late_orders), outOf(found.as_it_is)), figure("Days late, in all", days(days_late), "As expected if nothing is done")),
      card("Moves, the best first", suggestedMoves(found, tryOut)),
      asOf(found),
    ];
  });
  ask();
  return [place, h("button", { onclick: ask }, "Work it out again")];
}
