// How right the forecasts have been lately, in sentences.

import { card, h, show } from "./dom.js";
import { get } from "./server.js";
import { count, number, span } from "./words.js";

export function accuracyPage() {
  const node = h("div");
  function draw({ dates, warnings, drift, min_orders }) {
    const tooFew = (what) => h("p", null, `Too early to say. This needs ${min_orders} orders ${what}.`);
    show(node,
      h("div.headline", null, h("h1", null, verdict(dates)),
        h("p", null, "Past forecasts, checked against what then happened. An order that is still open counts too.")),
      drift && h("p.fault", null, `Take the forecasts with care until the model has been retrained. ${drift}`),
      h("div.verdicts", null,
        card("Finish dates", dates ? aboutDates(dates) : tooFew("whose first forecast has run out")),
        card("Warnings", warnings ? aboutWarnings(warnings) : tooFew("whose due date has passed")),
        dates?.steps > 0 && card("Next steps", aboutSteps(dates))));
  }
  return { title: "Accuracy", node, draw, load: () => get("board/accuracy") };
}

function verdict(dates) {
  if (!dates) return "How accurate the forecasts have been";
  const share = dates.within / dates.orders;
  if (share >= 0.7) return "The ranges have held lately";
  if (dates.late > 2 * dates.early) return "Orders have been finishing later than forecast";
  return dates.early > 2 * dates.late ? "Orders have been finishing sooner than forecast" : "The ranges have been too narrow lately";
}

function aboutDates({ orders, early, within, late, median_error_days, naive_median_error_days, median_lead_days }) {
  return [
    h("p.lead", null, `${Math.round((10 * within) / orders)} in 10 orders finished within the range of their first forecast.`),
    shares([["Sooner", early, "blue"], ["Within the range", within, "green"], ["Later", late, "orange"]]),
    h("p", null, `The aim is 8 in 10. The first date given was typically off by ${span(median_error_days)}, for orders that typically took ${span(median_lead_days)}.`,
      ` Quoting the usual time would have been off by ${span(naive_median_error_days)}.`),
    h("p.aside", null, `From the latest ${count(orders, "order")} whose range has passed.`),
  ];
}

function aboutWarnings({ orders, late, warned, late_and_warned: caught, median_notice_days }) {
  return [
    h("p.lead", null, late ? `${number(caught)} of ${count(late, "late order")} had been marked as likely late.` : "No order was late."),
    late > 0 && shares([["Marked in time", caught, "green"], ["Missed", late - caught, "orange"]]),
    h("p", null, caught > 0 && `The mark typically came ${span(median_notice_days)} before the due date. `,
      warned > 0 && `Of ${count(warned, "marked order")}, ${number(warned - caught)} finished on time after all.`),
    h("p.aside", null, `From the latest ${count(orders, "order")} whose due date has passed, and the forecasts made at their bookings.`),
  ];
}

function aboutSteps({ orders, steps, steps_right }) {
  return [
    h("p.lead", null, `${Math.round((100 * steps_right) / steps)}% of steps were the one that had been expected.`),
    shares([["As expected", steps_right, "green"], ["Another", steps - steps_right, "orange"]]),
    h("p.aside", null, `From the same ${count(orders, "order")} as the finish dates.`),
  ];
}

/** Parts are [label, count, tone]. */
function shares(parts) {
  return [
    h("div.shares", { "aria-hidden": "true" }, parts.map(([, size, tone]) => size > 0 && h(`i.${tone}`, { style: { flexGrow: size } }))),
    h("ul.legend", null, parts.map(([label, size, tone]) => h(`li.${tone}`, null, `${label} `, h("b", null, number(size))))),
  ];
}
