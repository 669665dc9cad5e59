// Numbers and times in a teacher's words.

const [MINUTE, HOUR, DAY] = [60e3, 3600e3, 86400e3];

// Dates follow the browser's variety of English, since the rest of the page is in English.
const LOCALE = navigator.languages.find((language) => language.startsWith("en")) ?? "en-GB";
const format = (options) => new Intl.DateTimeFormat(LOCALE, options).format;
const withoutYear = format({ day: "numeric", month: "short" });
const withYear = format({ day: "numeric", month: "short", year: "numeric" });
const onTheClock = format({ hour: "numeric", minute: "2-digit" });

// A classroom computer's clock is often wrong, so "ago" is measured on the gateway's.
let clockError = 0;
export const setClock = (moment) => (clockError = Date.parse(moment) - Date.now());
export const now = () => new Date(Date.now() + clockError);

// Safari has `Array.at` only from 15.4.
export const last = (list) => list[list.length - 1];

export const number = (value) => value.toLocaleString("en");
export const percent = (share) => `${Math.round(share * 100)}%`;
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const time = (moment) => onTheClock(new Date(moment));

export function date(moment) {
  const day = new Date(moment);
  return (Math.abs(day - now()) < 180 * DAY ? withoutYear : withYear)(day);
}

// "just now", "12 min ago", "today, 9:40", "yesterday, 14:05" or "3 Dec".
export function when(moment) {
  const age = now() - new Date(moment);
  if (age < MINUTE) return "just now";
  if (age < HOUR) return `${Math.floor(age / MINUTE)} min ago`;
  if (date(moment) === date(now())) return `today, ${time(moment)}`;
  if (date(moment) === date(now() - DAY)) return `yesterday, ${time(moment)}`;
  return date(moment);
}
