// The first page: which orders need a planner, with the filters in the address.

import { h, show } from "./dom.js";
import { NO_FILTERS, filtersSet, orderFilters } from "./orders-filters.js";
import { link, ordersTable } from "./orders-table.js";
import { address, get } from "./server.js";
import { TONES, capital, count, number, plant, when } from "./words.js";

const PAGE_SIZE = 50;
const GROUPS = { open: "Open", quiet: "Gone quiet", finished: "Finished" };
const TILE_NAMES = { "held": "On hold", "new alerts": "New alerts" };
const USES_DECIMAL_COMMA = (0.5).toLocaleString(navigator.language).includes(",");

/** Where "All orders" leads back to. */
export let lastList = "#orders";
/** By address, how far each list was scrolled and what had the focus when the planner left it. */
const places = new Map();
// The navigation starts a list afresh.
document.querySelector("header").addEventListener("click", (event) => event.target.closest("a") && places.clear());

export function ordersPage(query, refresh) {
  const asked = Object.fromEntries(["group", "only", "sort", "descending", "offset", ...Object.keys(NO_FILTERS)].map((name) => [name, query.get(name)]));
  asked.attribute = query.getAll("attribute");
  const [headline, tiles, tabs, hints, list] = [h("div.headline"), h("div.tiles"), h("div.tabs"), h("div.hints"), h("div.list")];
  const [csv, workbook] = ["Export CSV", "Export Excel"].map((label) => h("a.button", null, label));
  const filters = orderFilters(asked, change);
  let sent, shownAt, afterDrawing = comeBack;

  /** Back undoes a change, unless it is one more letter of a search. */
  function change(changes, isTyped) {
    const goesOn = isTyped && asked.search;
    leave();
    Object.assign(asked, { offset: null }, changes);
    history[goesOn ? "replaceState" : "pushState"](null, "", address("#orders", asked));
    refresh();
  }

  function leave() {
    if (shownAt) places.set(shownAt, { top: scrollY, key: document.activeElement.dataset.key });
  }

  function comeBack() {
    const { top = 0, key = "" } = places.get(shownAt) ?? {};
    list.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
    scrollTo(0, top);
  }

  function turnTo(offset) {
    afterDrawing = () => {
      list.querySelector("tbody a")?.focus({ preventScroll: true });
      list.scrollIntoView();
    };
    change({ offset: offset || null });
  }

  /** A third click on a column brings back the usual order. */
  function sortBy(key) {
    const isAgain = asked.sort === key;
    change(isAgain && asked.descending ? { sort: null, descending: null } : { sort: key, descending: isAgain || null });
  }

  function load(pause) {
    sent = { ...asked, sort: asked.sort ?? "urgency", pause };
    return get("board/orders", { ...sent, limit: PAGE_SIZE });
  }

  function draw(found) {
    const group = asked.only === "cancelled" ? "finished" : asked.group ?? "open";
    lastList = shownAt = address("#orders", asked);
    csv.href = address("board/orders.csv", { ...sent, offset: null, decimal_comma: USES_DECIMAL_COMMA || null });
    workbook.href = address("board/orders.xlsx", { ...sent, offset: null });
    show(headline, summary(found, filtersSet(asked) > 0));
    show(tiles, tilesOf(found.levels, asked.only, (only) => change({ only, group: null })));
    show(tabs, tabsOf(found, group, asked.only, change));
    filters.draw(found);
    show(hints, hintsFor(found, group, asked, change));
    show(list,
      found.total ? ordersTable(found, group, { ...asked, by: sortBy }) : h("p.empty", null, "No orders to show here."),
      found.total > PAGE_SIZE && pager(found, turnTo));
    afterDrawing?.();
    afterDrawing = null;
    return found.feed_silent_since && `No booking has come in since ${when(found.feed_silent_since)}, which is unusually long. Check the feed before you rely on these dates.`;
  }

  function walk(event) {
    const stops = [filters.search, ...list.querySelectorAll("tbody a")], at = stops.indexOf(event.target);
    const next = at >= 0 && stops[at + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (next) {
      event.preventDefault();
      next.focus();
    }
  }

  const tools = h("div.tools", null, tabs, filters.search, filters.unfold, filters.panel, h("div.exports", null, csv, workbook));
  const node = h("div.orders-page", { onkeydown: walk }, headline, tiles, h("section.card.flush", null, tools, hints, list));
  return { title: "Orders", node, load, draw, leave };
}

function summary({ groups, levels }, isFiltered) {
  const total = groups.open ?? 0, orders = count(total, isFiltered ? "matching open order" : "open order");
  if (!total) return isFiltered ? h("h1", null, "No open order matches") : [h("h1", null, "No open orders"), h("p", null, "Orders appear here as their bookings arrive.")];
  const late = (levels["overdue"] ?? 0) + (levels["likely late"] ?? 0), long = levels["running long"] ?? 0;
  const undated = long + (levels["usual pace"] ?? 0), hasNoDates = undated > 0 && undated + (levels["on hold"] ?? 0) === total;
  const [troubled, trouble] = hasNoDates ? [long, "running long"] : [late, "late or likely to be"];
  return [
    h("h1", null, `${troubled ? number(troubled) : "None"} of ${orders} ${troubled > 1 ? "are" : "is"} ${trouble}`),
    h("p", null, "8 in 10 orders should finish within their range.",
      undated > 0 && " An order with no due date runs long once its expected finish is past the range that was first forecast."),
  ];
}

function tilesOf(levels, chosen, choose) {
  const kinds = [["likely late", "could slip", "overdue", "on track"], ["running long", "usual pace"], ["held"]];
  const inUse = kinds.filter((names) => names.some((name) => levels[name] || name === chosen)).flat();
  return [...(inUse.length ? inUse : kinds[0]), "new alerts"].map((name) =>
    h(`button.tile.${TONES[name === "held" ? "on hold" : name] ?? "blue"}`, { "data-key": name, "aria-pressed": `${name === chosen}`, onclick: () => choose(name === chosen ? null : name) },
      h("b", null, number(levels[name] ?? 0)), " ", h("span", null, TILE_NAMES[name] ?? capital(name))));
}

function tabsOf({ groups, levels }, group, only, change) {
  const current = only === "cancelled" ? only : group;
  const tab = (name, label, size, changes) =>
    h("button", { "data-key": name, "aria-pressed": `${name === current}`, "onclick": () => change({ ...changes, sort: null, descending: null }) },
      label, " ", h("span", null, number(size ?? 0)));
  return [
    Object.entries(GROUPS).map(([name, label]) => tab(name, label, groups[name], { group: name, only: null })),
    (levels.cancelled > 0 || current === "cancelled") && tab("cancelled", "Cancelled", levels.cancelled, { group: null, only: "cancelled" }),
  ];
}

/** What the planner may be looking for, and this list does not show. */
function hintsFor({ named, orders, groups, total, with_phrase, offset }, group, asked, change) {
  const offer = (label, changes) => [" ", h("button", { "data-key": label, "onclick": () => change(changes()) }, label)];
  const isHidden = named && offset === 0 && orders[0]?.case_id !== named.case_id;
  const elsewhere = Object.keys(GROUPS).filter((name) => groups[name] && filtersSet(asked) && !total && !isHidden);
  return [
    isHidden && h("p", null, h("a", { href: link(named) }, named.case_id), ` is under ${GROUPS[named.group]}${named.group === group ? ", but a filter hides it" : ""}.`),
    elsewhere.map((name) =>
      h("p", null, `${count(groups[name], "matching order")} ${groups[name] > 1 ? "are" : "is"} under ${GROUPS[name]}.`, offer(`Show ${GROUPS[name]}`, () => ({ group: name, only: null })))),
    !named && with_phrase > 0 && with_phrase < total &&
      h("p", null, `${number(with_phrase)} of these ${number(total)} ${with_phrase > 1 ? "have" : "has"} the words together.`, offer("Show only those", () => ({ search: `"${asked.search.trim()}"` }))),
    group === "quiet" && h("p.aside", null, "Orders with no booking for so long that they are probably finished, or dormant and not overdue. A new booking brings one back. ", plant.inferred_end),
  ];
}

function pager({ offset, orders, total }, go) {
  const turn = (label, to) => h("button", { "data-key": label, "data-to": to, disabled: to < 0 || to >= total, onclick: () => go(to) }, label);
  return h("div.pager", null,
    `${number(offset + 1)} to ${number(offset + orders.length)} of ${number(total)}`,
    turn("Previous", offset - PAGE_SIZE), turn("Next", offset + PAGE_SIZE));
}
