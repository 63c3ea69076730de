/** Times in the user's own zone and language, unless a zone is named. */

const CLOCK = { hour: "2-digit", minute: "2-digit" } as const;
const DAY = { day: "numeric", month: "short" } as const;

export function ownZone(): string {
  return new Intl.DateTimeFormat().resolvedOptions().timeZone;
}

/** A time in brief: with its day only if that is not today, and its year only if that is not this one. */
export function briefTime(time: string, now = new Date()): string {
  const date = new Date(time);
  const year = date.getFullYear() === now.getFullYear() ? undefined : "numeric";
  const day = date.toDateString() === now.toDateString() ? {} : ({ ...DAY, year } as const);
  return date.toLocaleString(undefined, { ...day, ...CLOCK });
}

export function sinceWhen(time: string): string {
  return `since ${briefTime(time)}`;
}

/** Times with their weekdays, and with seconds if any has them. Undefined if the browser does not know the zone. */
export function inZone(times: string[], timeZone?: string): string[] | undefined {
  const dates = times.map((time) => new Date(time));
  const second = dates.some((date) => date.getSeconds()) ? "2-digit" : undefined;
  try {
    const options = { weekday: "short", year: "numeric", ...DAY, ...CLOCK, second, timeZone } as const;
    const format = new Intl.DateTimeFormat(undefined, options);
    return dates.map((date) => format.format(date));
  } catch {
    return undefined;
  }
}
