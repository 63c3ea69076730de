import { expect, test } from "vitest";
import { hopsOf } from "./hops";
import { arranged } from "./layout";
import { treeOf } from "./samples";

function places(names: string, ...more: string[]): string {
  const steps = names.split("");
  const gates = new Map(steps.map((name) => [name, { inputs: ["in"], outputs: ["out"] }]));
  const hops = [...steps.slice(1).map((name, at) => `${steps[at] ?? ""} -> ${name}`), ...more];
  return [...arranged(gates, hopsOf(treeOf({ hops }))).values()].map(({ x }) => x / 300).join("");
}

test("a flow too long to read is broken into lines", () => {
  expect(places("abcde")).toBe("01234");
  expect(places("abcdefg")).toBe("0123012");
});

test("a line is not broken between a branch and its join", () => {
  expect(places("abcdefg", "d -> f")).toBe("0120123");
  expect(places("abcdefg", "a -> g")).toBe("0123456");
});
