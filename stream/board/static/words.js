// Times and figures as a planner says them. Dates are in the plant's zone, wherever the reader is.

export const DAY = 86_400_000;
export const plant = { timezone: "UTC", clock: null, model: null, inferred_end: null };

const ALERTS = {
  late_risk: "Late risk",
  overdue: "Overdue",
  stalled: "Stalled",
  unusual_step: "Unusual step",
  rule_violated: "Rule broken",
  rule_at_risk: "Rule at risk",
};
export const TONES = {
  "overdue": "red",
  "likely late": "orange",
  "on hold": "grey",
  "running long": "orange",
  "could slip": "yellow",
  "on track": "green",
  "usual pace": "green",
};
const STATES = { "held": "On hold", "dormant": "Dormant", "probably done": "Probably finished", "ended": "Finished" };

let formatter;

function parts(time) {
  if (formatter?.zone !== plant.timezone) {
    const fields = { weekday: "short", day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit" };
    formatter = new Intl.DateTimeFormat("en-US", { ...fields, hourCycle: "h23", timeZone: plant.timezone });
    formatter.zone = plant.timezone;
  }
  return Object.fromEntries(formatter.formatToParts(new Date(time)).map((part) => [part.type, part.value]));
}

/** The year is left out within half a year of the clock. */
export function date(time) {
  const { day, month, year } = parts(time);
  return `${day} ${month}${Math.abs(new Date(time) - new Date(plant.clock)) > 180 * DAY ? ` ${year}` : ""}`;
}

export const day = (time) => `${parts(time).weekday} ${date(time)}`;
export const hour = (time) => `${parts(time).hour}:${parts(time).minute}`;
export const when = (time) => `${day(time)}, ${hour(time)}`;
export const now = () => `${day(plant.clock)} ${parts(plant.clock).year}, ${hour(plant.clock)}`;
export const hasPassed = (time) => new Date(time) <= new Date(plant.clock);
export const daysBetween = (from, to) => (new Date(to) - new Date(from)) / DAY;

/** A date that has no time, such as "2027-01-05". */
export const calendarDay = (text) => day(fromLocalTime(`${text}T12:00`));

/** The plant's time, as a field for a date and a time takes it. */
export const localTime = (time) => new Date(time).toLocaleString("sv-SE", { timeZone: plant.timezone }).replace(" ", "T").slice(0, 16).padStart(16, "0");

/** The offset is looked up twice, since the clocks may change between the first guess and the time. */
export function fromLocalTime(text) {
  const asIfUtc = Date.parse(`${text}Z`), offset = (time) => Date.parse(`${localTime(time)}Z`) - time;
  return new Date(asIfUtc - offset(asIfUtc - offset(asIfUtc))).toISOString();
}

export function range({ p10, p90 }) {
  const [from, to] = [parts(p10), parts(p90)];
  if (from.month !== to.month || from.year !== to.year) return `${date(p10)} to ${date(p90)}`;
  return from.day === to.day ? `${hour(p10)} to ${hour(p90)}` : `${from.day} to ${date(p90)}`;
}

/** For a step that is yet to come, minutes would claim too much. */
export function roughly(time) {
  return `${day(time)}, ${["early hours", "morning", "afternoon", "evening"][Math.floor(parts(time).hour / 6)]}`;
}

export function span(days) {
  const size = Math.abs(days);
  if (size >= 1) return count(rounded(size), "day");
  return size * 24 >= 1 ? count(Math.round(size * 24), "hour") : count(Math.round(size * 1440), "minute");
}

/** Working hours are never put as days, whose length differs from plant to plant. */
export const hours = (value) => (value > 0 && value < 1 ? span(Math.max(value / 24, 1 / 1440)) : count(rounded(value), "hour"));

export const rounded = (value) => +value.toFixed(value < 10 ? 1 : 0);
export const number = (value) => value.toLocaleString("en-US");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const alertName = (kind) => ALERTS[kind] ?? capital(kind.replaceAll("_", " "));
export const stateName = (state, cancelled) => (cancelled ? "Cancelled" : STATES[state]);
export const against = (days) => `${span(days)} ${days > 0 ? "late" : "early"}`;

/** A forecast is never certain, so it is not rounded to 0% or 100%. */
export function chance(share) {
  return share < 0.01 ? "under 1%" : share > 0.99 ? "over 99%" : `${Math.round(share * 100)}%`;
}

/** A share that was counted is 0% or 100% only if it is exactly that. */
export const percent = (share) => (Number.isInteger(share) ? `${100 * share}%` : chance(share));

/** Small chances as "1 in 400", where they have to be told apart. */
export const odds = (share) => (share > 0 && share < 0.01 ? `1 in ${number(+(1 / share).toPrecision(2))}` : chance(share));
