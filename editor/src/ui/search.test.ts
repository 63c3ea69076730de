import { expect, test } from "vitest";
import { searched } from "./search";

const CHOICES = [
  { name: "resume", detail: "" },
  { name: "log", detail: "Write a summary." },
  { name: "window", detail: "", keywords: ["running sum"] },
  { name: "sum_up", detail: "" },
  { name: "pivot", detail: "", keywords: ["crosstab", "sum"] },
  { name: "group", detail: "", keywords: ["sum", "group by"] },
  { name: "sum", detail: "" },
  { name: "sort", detail: "" },
];

test("whole names and keywords come before their beginnings, and those before any other match", () => {
  const found = searched(CHOICES, " Sum ").map(({ name, foundAs }) => [name, foundAs].join(" ").trim());
  expect(found).toEqual(["sum", "group sum", "pivot sum", "sum_up", "window running sum", "resume", "log"]);
});
