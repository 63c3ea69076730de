/** What the browser keeps for one person and one project: unsaved work, open tabs, and copied steps. */

const FORMAT = 1;

let prefix = "";

export function keepFor(project: string, user: string): void {
  prefix = `headrace/${String(FORMAT)}/${project}/${encodeURIComponent(user)}/`;
}

export function recall<T>(key: string): T | undefined {
  const text = localStorage.getItem(prefix + key);
  return text === null ? undefined : (JSON.parse(text) as T);
}

/** False if there is no room for it. */
export function keep(key: string, value: unknown): boolean {
  try {
    if (value === undefined) localStorage.removeItem(prefix + key);
    else localStorage.setItem(prefix + key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

/** What follows that start in each key that has it. */
export function keptUnder(start: string): string[] {
  const whole = prefix + start;
  return Object.keys(localStorage).flatMap((key) => (key.startsWith(whole) ? [key.slice(whole.length)] : []));
}

export function forgetAll(): void {
  for (const key of keptUnder("")) keep(key, undefined);
}

/** Calls back when another window changes what is kept under that start. */
export function onKept(start: string, changed: (rest: string) => void): void {
  window.addEventListener("storage", ({ key }) => {
    if (key?.startsWith(prefix + start)) changed(key.slice((prefix + start).length));
  });
}
