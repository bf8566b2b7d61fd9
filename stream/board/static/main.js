// Chooses the page from the address's fragment, and keeps it current.

import { accuracyPage } from "./accuracy.js";
import { capacityPage } from "./capacity.js";
import { h } from "./dom.js";
import { orderPage } from "./order.js";
import { ordersPage } from "./orders.js";
import { planningPage } from "./planning.js";
import { routesPage } from "./routes.js";
import { NO_ANSWER, get } from "./server.js";
import { now, plant } from "./words.js";

const PAGES = new Map([
  ["orders", ordersPage], ["order", orderPage], ["capacity", capacityPage], ["planning", planningPage], ["routes", routesPage], ["accuracy", accuracyPage],
]);
const POLL_MS = 3000, PATIENCE_MS = 6000;

const [main, notice, clock, live] = ["main", "#notice", "#clock", "#live"].map((name) => document.querySelector(name));
let page, hasDrawn, timer, watchdog, turn = 0;
/** While updates are paused, the name under which the server keeps the list as it was. */
let pause = null;

/** A page is {title, node, load, draw}, and may have `leave`. `draw` may return a warning for the top of the page. */
function open() {
  const [name, query] = location.hash.slice(1).split("?");
  const current = PAGES.has(name) ? name : "orders";
  page?.leave?.();
  page = PAGES.get(current)(new URLSearchParams(query), refresh);
  hasDrawn = false;
  document.title = `${page.title} · floorcast`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash.startsWith(`#${current}`) ? "page" : null;
  }
  main.replaceChildren(page.node);
  refresh();
}

async function refresh() {
  clearTimeout(timer);
  // A frozen server neither answers nor refuses.
  watchdog ??= setTimeout(() => tell("Offline", NO_ANSWER), PATIENCE_MS);
  const mine = ++turn; // an answer that a later question has overtaken is dropped
  const [about, data] = await Promise.allSettled([get("board/plant"), page.load(pause)]);
  if (mine !== turn) return;
  watchdog = clearTimeout(watchdog);
  const fault = about.reason ?? data.reason;
  if ((fault || !pause) && !document.hidden) timer = setTimeout(refresh, POLL_MS);
  if (about.reason) return tell(fault.status === 503 ? "Waiting" : "Offline", fault.message);

  Object.assign(plant, about.value, data.value?.clock && { clock: data.value.clock });
  clock.textContent = `${now()} ${plant.timezone.replaceAll("_", " ")}`;
  if (!hasDrawn && [404, 422].includes(fault?.status)) {
    if (page.node.isConnected) main.replaceChildren(deadEnd(fault.message));
    return tell("Live");
  }
  if (fault) return tell("Waiting", fault.message);
  if (!page.node.isConnected) main.replaceChildren(page.node);
  hasDrawn = true;
  const warning = page.draw(data.value);
  tell(plant.trouble ? "Waiting" : "Live", plant.trouble ?? warning);
}

function tell(state, warning) {
  const text = warning || (pause ? "Updates are paused." : "");
  if (notice.textContent !== text) notice.textContent = text;
  live.textContent = pause ? "Paused" : state;
  live.className = live.textContent.toLowerCase();
}

function deadEnd(reason) {
  return h("div.headline", null,
    h("h1", null, "This address leads nowhere"), h("p", null, reason), h("p", null, h("a", { href: "#orders" }, "Show all open orders")));
}

live.addEventListener("click", () => {
  pause = pause ? null : crypto.getRandomValues(new Uint32Array(2)).join("-");
  refresh();
});
history.scrollRestoration = "manual"; // A page is still empty when the browser would scroll it.
addEventListener("hashchange", () => {
  open();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
document.addEventListener("visibilitychange", () => document.hidden || pause || refresh());
addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
open();
