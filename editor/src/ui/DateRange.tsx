import { Group, TextInput } from "@mantine/core";

/** The first and the last day as `YYYY-MM-DD`, in the browser's time zone. An empty one sets no limit. */
export interface Days {
  first: string;
  last: string;
}

export const ANY_DAY: Days = { first: "", last: "" };

const LAST_DAY = "9998-12-31";

/** A day may have 23 or 25 hours, so the next one is found by the calendar. */
function startOf(day: string, daysLater: number): string | undefined {
  // A year that is still being typed is no limit yet.
  if (!/^[1-9]\d{3}-/.test(day) || day > LAST_DAY) return undefined;
  const noon = new Date(`${day}T12:00`);
  return new Date(noon.getFullYear(), noon.getMonth(), noon.getDate() + daysLater).toISOString();
}

/** The days as the API's `since`, which is included, and `until`, which is not. */
export function timesOf({ first, last }: Days): { since?: string; until?: string } {
  return { since: startOf(first, 0), until: startOf(last, 1) };
}

export function DateRange({ value, onChange }: { value: Days; onChange: (days: Days) => void }) {
  const input = (end: keyof Days, word: string) => (
    <TextInput
      type="date"
      aria-label={`${word} date`}
      title={`A day in your time zone, ${Intl.DateTimeFormat().resolvedOptions().timeZone}`}
      max={LAST_DAY}
      leftSection={<span style={{ fontSize: 12 }}>{word}</span>}
      leftSectionWidth={18 + 7 * word.length}
      leftSectionPointerEvents="none"
      value={value[end]}
      onChange={(event) => onChange({ ...value, [end]: event.target.value })}
    />
  );
  return (
    <Group gap={6} wrap="nowrap">
      {input("first", "From")}
      {input("last", "To")}
    </Group>
  );
}
