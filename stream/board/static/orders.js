// The first page: which orders need a planner, with the filters in the address.

import { h, options, show } from "./dom.js";
import { ordersTable } from "./orders-table.js";
import { address, get } from "./server.js";
import { TONES, capital, count, number, plant, when } from "./words.js";

const PAGE_SIZE = 50;
const GROUPS = { open: "Open", quiet: "Gone quiet", finished: "Finished" };
const DUE = [["", "Any due date"], ["1", "Due within a day"], ["3", "Due within 3 days"], ["7", "Due within a week"], ["30", "Due within 30 days"]];
const FILTERS = ["search", "next_step", "due_within_days"];

/** Where "All orders" leads back to. */
export let lastList = "#orders";

export function ordersPage(query, refresh) {
  const asked = Object.fromEntries(["group", "only", "offset", ...FILTERS].map((name) => [name, query.get(name)]));
  const [headline, tiles, tabs, list] = [h("div.headline"), h("div.tiles"), h("div.tabs"), h("div.list")];
  const exporter = h("a.button", { download: "" }, "Export CSV");
  const field = (name, label) => ({ "aria-label": label, oninput: (event) => change({ [name]: event.target.value }) });
  const steps = h("select", field("next_step", "Next step"));
  const search = h("input", { ...field("search", "Search"), type: "search", placeholder: "Search orders, parts", value: asked.search, maxlength: 600 });
  const due = h("select", field("due_within_days", "Due"), options(DUE, asked.due_within_days));

  function change(changes) {
    Object.assign(asked, { offset: null }, changes);
    history.replaceState(null, "", address("#orders", asked));
    refresh();
  }

  function draw(found) {
    const group = asked.group ?? "open";
    lastList = address("#orders", asked);
    exporter.href = address("board/orders.csv", { ...asked, offset: null });
    show(headline, summary(found, FILTERS.some((name) => asked[name])));
    show(tiles, tilesOf(found.levels, asked.only, (only) => change({ only, group: null })));
    show(tabs, Object.entries(GROUPS).map(([name, label]) =>
      h("button", { "data-key": name, "aria-pressed": `${name === group}`, onclick: () => change({ group: name, only: null }) },
        label, " ", h("span", null, number(found.groups[name] ?? 0)))));
    if (document.activeElement !== steps) {
      const names = new Set([...found.next_steps, asked.next_step].filter(Boolean));
      show(steps, options([["", "Any next step"], ...[...names].map((name) => [name, name])]));
      steps.value = asked.next_step ?? "";
    }
    show(list,
      group === "quiet" && h("p.aside", null, "Orders with no booking for so long that they are probably finished, or dormant and not overdue. A new booking brings one back. ", plant.inferred_end),
      found.total ? ordersTable(found, group) : h("p.empty", null, "No orders to show here."),
      found.total > PAGE_SIZE && pager(found, (offset) => change({ offset })));
    return found.feed_silent_since && `No booking has come in since ${when(found.feed_silent_since)}, which is unusually long. Check the feed before you rely on these dates.`;
  }

  const tools = h("div.tools", null, tabs, search, steps, due, exporter);
  const node = h("div", null, headline, tiles, h("section.card.flush", null, tools, list));
  return { title: "Orders", node, draw, load: () => get("board/orders", { ...asked, limit: PAGE_SIZE }) };
}

function summary({ groups, levels }, isFiltered) {
  const total = groups.open ?? 0, orders = count(total, isFiltered ? "matching open order" : "open order");
  if (!total) return [h("h1", null, isFiltered ? "No open order matches" : "No open orders"), h("p", null, "Orders appear here as their bookings arrive.")];
  const late = (levels["overdue"] ?? 0) + (levels["likely late"] ?? 0), long = levels["running long"] ?? 0;
  const undated = long + (levels["usual pace"] ?? 0);
  const [troubled, trouble] = undated > 0 && undated + (levels["on hold"] ?? 0) === total ? [long, "running long"] : [late, "late or likely to be"];
  return [
    h("h1", null, `${troubled ? number(troubled) : "None"} of ${orders} ${troubled > 1 ? "are" : "is"} ${trouble}`),
    h("p", null, "The most pressing come first. 8 in 10 orders should finish within their range.",
      undated > 0 && ` Orders with no due date are set against their first forecast.`),
  ];
}

function tilesOf(levels, chosen, choose) {
  const kinds = [["overdue", "likely late", "could slip", "on track"], ["running long", "usual pace"], ["on hold"]];
  const inUse = kinds.filter((names) => names.some((name) => levels[name] || name === chosen)).flat();
  return [...(inUse.length ? inUse : kinds[0]), "new alerts"].map((name) =>
    h(`button.tile.${TONES[name] ?? "blue"}`, { "data-key": name, "aria-pressed": `${name === chosen}`, onclick: () => choose(name === chosen ? null : name) },
      h("b", null, number(levels[name] ?? 0)), " ", h("span", null, name === "new alerts" ? "With new alerts" : capital(name))));
}

function pager({ offset, orders, total }, go) {
  const turn = (label, to) => h("button", { "data-key": label, "data-to": to, disabled: to < 0 || to >= total, onclick: () => go(to) }, label);
  return h("div.pager", null,
    `${number(offset + 1)} to ${number(offset + orders.length)} of ${number(total)}`,
    turn("Previous", offset - PAGE_SIZE), turn("Next", offset + PAGE_SIZE));
}
