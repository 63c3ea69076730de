import { Code } from "@mantine/core";

/** Help, in which backticks mark code. */
export function Prose({ text }: { text: string }) {
  return text.split("`").map((part, at) =>
    at % 2 ? (
      <Code key={at} fz="0.92em" px={3} py={0} className="mono">
        {part}
      </Code>
    ) : (
      part
    ),
  );
}
