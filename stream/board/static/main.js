// Chooses the page from the address's fragment, and keeps it current.

import { accuracyPage } from "./accuracy.js";
import { orderPage } from "./order.js";
import { ordersPage } from "./orders.js";
import { routesPage } from "./routes.js";
import { get } from "./server.js";
import { now, plant } from "./words.js";

const PAGES = new Map([["orders", ordersPage], ["order", orderPage], ["routes", routesPage], ["accuracy", accuracyPage]]);
const POLL_MS = 3000;

const [main, notice, clock, live] = ["main", "#notice", "#clock", "#live"].map((name) => document.querySelector(name));
let page, timer, turn = 0, isPaused = false;

/** A page is {title, node, load, draw}. `draw` may return a warning for the top of the page. */
function open() {
  const [name, query] = location.hash.slice(1).split("?");
  const current = PAGES.has(name) ? name : "orders";
  page = PAGES.get(current)(new URLSearchParams(query), refresh);
  document.title = `${page.title} · floorcast`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash.startsWith(`#${current}`) ? "page" : null;
  }
  main.replaceChildren(page.node);
  refresh();
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn; // an answer that a later question has overtaken is dropped
  const [about, data] = await Promise.allSettled([get("board/plant"), page.load()]);
  if (mine !== turn) return;
  if (!isPaused && !document.hidden) timer = setTimeout(refresh, POLL_MS);
  let warning = (about.reason ?? data.reason)?.message;
  if (!warning) {
    Object.assign(plant, about.value);
    clock.textContent = `${now()} ${plant.timezone.replaceAll("_", " ")}`;
    const drawn = page.draw(data.value);
    warning = plant.trouble ?? drawn;
  }
  if (notice.textContent !== (warning ?? "")) notice.textContent = warning ?? "";
  live.textContent = isPaused ? "Paused" : about.reason ? "Offline" : "Live";
  live.className = live.textContent.toLowerCase();
}

live.addEventListener("click", () => {
  isPaused = !isPaused;
  refresh();
});
addEventListener("hashchange", () => {
  open();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
document.addEventListener("visibilitychange", () => document.hidden || isPaused || refresh());
addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
open();
