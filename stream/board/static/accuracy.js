// How floorcast has fared against the plant's own dates, live or in a backtest.

import { card, h, show } from "./dom.js";
import { get } from "./server.js";
import { capital, count, number, percent, span } from "./words.js";

const OUTCOME_TONES = { better: "green", worse: "red" };

export function accuracyPage() {
  const node = h("div");
  function draw({ proof, dates, warnings, drift, learned_orders }) {
    const { source, about, record } = proof;
    const [verdict, ...findings] = record?.summary ?? ["It is too early to say how accurate the forecasts are"];
    const live = [
      dates && card("First forecasts", aboutDates(dates)),
      warnings && source !== "live" && card("Warnings", aboutWarnings(warnings)),
      dates?.steps > 0 && card("Next steps", aboutSteps(dates)),
    ];
    show(node,
      h("div.headline", null,
        source && h(`span.pill.${source === "live" ? "green" : "blue"}`, null, source === "live" ? "Live results" : "Backtest, not live results"),
        h("h1", null, verdict), h("p", null, withCode(about),
          learned_orders > 0 && ` Live results leave out ${count(learned_orders, "order")} that the model had been trained on.`)),
      drift && h("p.fault", null, `Take the forecasts with care until the model has been retrained. ${drift}`),
      record && (record.verdict === "too few orders" ? h("p", null, withCode(findings[0])) : comparison(proof, findings)),
      record && card("How it was tested", record.notes.map((note) => h("p", null, withCode(note)))),
      live.some(Boolean) && [h("h2.part", null, source === "live" ? "More live results" : "Live results so far"), h("div.verdicts", null, live)]);
  }
  return { title: "Accuracy", node, draw, load: () => get("board/accuracy") };
}

function comparison({ record: { range }, date_errors, wrong_answers }, [aboutErrors, aboutRange, aboutLateness]) {
  return h("div.verdicts", null,
    card("Finish dates", date_errors.map(bars), h("p", null, aboutErrors)),
    card("The 80% range",
      range && rangeShares(range, (share) => `${Math.round(100 * share)}%`),
      h("p", null, aboutRange)),
    card("Late warnings", wrong_answers.map(bars), h("p", null, aboutLateness)));
}

/** floorcast's error above a rival's. All of a card's bars share one scale. */
function bars({ rival, outcome, ours, theirs, unit }, _, all) {
  const longest = Math.max(...all.flatMap((each) => [each.ours, each.theirs])) || 1;
  const bar = (name, size, tone) => [
    h("span", null, name),
    h("b", null, `${size.toFixed(unit.startsWith("%") ? 0 : 1)}${unit}`),
    h(`i.${tone}`, { style: { width: `${(100 * size) / longest}%` } }),
  ];
  return h("div.bars", null,
    bar(["floorcast ", h(`span.pill.${OUTCOME_TONES[outcome] ?? "grey"}`, null, outcome)], ours, "blue"), bar(rival, theirs, "grey"));
}

/** The server puts a command between backticks. */
const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? h("code", null, part) : part));

function aboutDates({ orders, early, within, late, median_error_days, naive_median_error_days, median_lead_days }) {
  return [
    h("p.lead", null, `${number(within)} of ${count(orders, "order")} finished within the range of their first forecast.`),
    rangeShares({ early, within, late }),
    h("p", null, `That is ${percent(within / orders)}, and the aim is 80%. The first date given was typically off by ${span(median_error_days)}, for orders that typically took ${span(median_lead_days)}.`,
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
    h("p.lead", null, `${capital(percent(steps_right / steps))} of steps were the one that had been expected.`),
    shares([["As expected", steps_right, "green"], ["Another", steps - steps_right, "orange"]]),
    h("p.aside", null, `From the same ${count(orders, "order")} as the first forecasts.`),
  ];
}

function rangeShares({ early, within, late }, inWords) {
  return shares([["Sooner", early, "blue"], ["Within the range", within, "green"], ["Later", late, "orange"]], inWords);
}

/** Parts are [label, size, tone]. */
function shares(parts, inWords = number) {
  return [
    h("div.shares", { "aria-hidden": "true" }, parts.map(([, size, tone]) => size > 0 && h(`i.${tone}`, { style: { flexGrow: 100 * size } }))),
    h("ul.legend", null, parts.map(([label, size, tone]) => h(`li.${tone}`, null, `${label} `, h("b", null, inWords(size))))),
  ];
}
