import { expect, test } from "vitest";
import { asCode, asFormula, codeOf, shownAs, typedAs } from "./values";

test.each([
  ["5", "5"],
  ['"5"', { quoted: "5" }],
  ["1.50", "1.50"],
  [String.raw`"a\n\"b\""`, { quoted: 'a\n"b"' }],
  ["some words", "some words"],
  [
    '{id: {formula: in.id}, "a, b": [1.50, "2", null]}',
    {
      entries: [
        { key: "id", value: { entries: [{ key: "formula", value: "in.id" }] } },
        { key: "a, b", value: { items: ["1.50", { quoted: "2" }, null] } },
      ],
    },
  ],
  ['"[1]"', { quoted: "[1]" }],
])("the value typed as %s is %j, and is shown so again", (text, value) => {
  expect([typedAs(text, "value"), shownAs(value, "value")]).toEqual([value, text]);
});

test.each([
  ["5", "whole number", "5"],
  ["5", "text", '"5"'],
  ["00501", "value", '"00501"'],
  ['say "#{hi}"', "text", String.raw`"say \"\#{hi}\""`],
  ["./$(day)/$$(x).csv", "path", '"./" .. params.day .. "/$(x).csv"'],
] as const)("%s as a %s becomes the formula %s", (value, kind, formula) => {
  expect(asFormula(value, kind)).toBe(formula);
});

test.each(["a", "a\n", "a\nb", "\n", "null"])("the code %j is shown as it was typed", (code) => {
  expect(codeOf(asCode(code))).toBe(code);
});
