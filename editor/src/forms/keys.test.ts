import { expect, test } from "vitest";
import { mapping } from "../model/tree";
import { pairsOf, pairsValue, sortKeyOf, sortKeyText } from "./keys";

test("a sort key is read as the planner reads it, and written as the manual spells it", () => {
  const respelled = (text: string) => sortKeyText(sortKeyOf(text, []));
  expect(["a", "a ASC", "a b DESC nil last", "a nil first"].map(respelled)).toEqual([
    "a",
    "a",
    "a b desc",
    "a nil first",
  ]);
  expect(sortKeyOf("item desc", ["item desc"])).toEqual({ name: "item desc", isDescending: false, isNilFirst: false });
});

test("keys are a list until a pair has two names", () => {
  const same = pairsOf({ items: ["id", "day"] }) ?? [];
  expect(pairsValue([...same, ["", ""], ["", "shop"]])).toEqual({ items: ["id", "day", "shop"] });
  expect(pairsValue([...same, ["id", "other"], ["a", "2024"]])).toEqual(
    mapping({ id: "id", day: "day", a: { quoted: "2024" } }),
  );
  expect(pairsValue([["", ""]])).toBeUndefined();
});

test("keys that a formula gives are not taken for pairs", () => {
  const formula = mapping({ formula: "params.key" });
  expect([formula, { items: ["id", formula] }, mapping({ id: formula })].map(pairsOf)).toEqual(
    Array(3).fill(undefined),
  );
});
