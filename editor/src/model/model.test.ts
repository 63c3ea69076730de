import { expect, test } from "vitest";
import type { StepHelp } from "../api/types";
import { collapsed } from "./collapse";
import { fragmentOf, pasted } from "./fragments";
import { usualInput, usualOutput } from "./gates";
import { hopsOf } from "./hops";
import { arranged, placesOf } from "./layout";
import { parametersNamed } from "./parameters";
import { fromFlow, fromProject } from "./paths";
import { plain, treeOf } from "./samples";
import { renameStep, withoutSteps, withSettings } from "./steps";
import { asText, get, keys, putTop } from "./tree";

const dummy = { type: "dummy" };
const at = (...names: string[]) => new Map(names.map((name, index) => [name, { x: index * 300, y: 0 }]));

test.each([
  ["in.a > 1", "in.a > 1"],
  ["$(source)", "$(source)"],
  ["./a.csv", "./a.csv"],
  ["00501", { quoted: "00501" }],
  ["Null", { quoted: "Null" }],
  ["two\nlines", { quoted: "two\nlines" }],
])("%j is written as %j", (text, written) => expect(asText(text)).toEqual(written));

test("a new top-level key goes to its usual place, and an empty one is left out", () => {
  const flow = putTop(treeOf({ headrace: "1", steps: {}, layout: {} }), "hops", { items: ["a -> b"] });
  expect(keys(flow)).toEqual(["headrace", "steps", "hops", "layout"]);
  expect(keys(putTop(flow, "hops", { items: [] }))).toEqual(["headrace", "steps", "layout"]);
});

test("a rename reaches the hops and the layout, and leaves what only looks like the name", () => {
  const flow = treeOf({
    steps: { a: dummy, "a b": dummy, c: dummy },
    hops: ["a.out->a b", "a b.a -> c", "no hop", "c -> a.left"],
    layout: { z: ["9", "9"], a: ["1", "2"] },
  });
  expect(plain(renameStep(flow, "a", "z"))).toEqual({
    steps: { z: dummy, "a b": dummy, c: dummy },
    hops: ["z -> a b", "a b.a -> c", "no hop", "c -> z.left"],
    layout: { z: ["1", "2"] },
  });
  expect(plain(withoutSteps(flow, ["a", "c"]))).toEqual({
    steps: { "a b": dummy },
    hops: ["no hop"],
    layout: { z: ["9", "9"] },
  });
});

test("hops follow a route through every letter that is typed, but not when routes change places", () => {
  const help = { outputs: ["other"], settings: [{ name: "routes", names_gates: true }] } as StepHelp;
  const routed = (...names: string[]) => treeOf({ routes: Object.fromEntries(names.map((name) => [name, "true"])) });
  const typed = [
    ["other", "b"],
    ["others", "b"],
    ["a ", "b"],
    ["a z", "b"],
    ["b", "a z"],
  ].reduce(
    (flow, names) => withSettings(flow, "r", routed(...names), help),
    treeOf({ steps: { r: plain(routed("a", "b")) }, hops: ["r.a -> x", "r.b -> y", "r.other -> z"] }),
  );
  expect(plain(get(typed, "hops"))).toEqual(["r.a z -> x", "r.b -> y", "r.other -> z"]);
});

test("a hop from a whole step takes the first gate that is free", () => {
  const hops = hopsOf(treeOf({ hops: ["f.true -> j.left"] }));
  expect(usualOutput("f", { inputs: [], outputs: ["true", "false", "error"] }, hops)).toBe("false");
  expect(usualInput("j", { inputs: ["left", "right"], outputs: [] }, hops, "out")).toBe("right");
  expect(usualInput("p", { inputs: ["in", "rejected"], outputs: [] }, hops, "error")).toBe("rejected");
});

test.each([
  ["a.flow.yaml", "x.csv", "./x.csv"],
  ["jobs/a.flow.yaml", "jobs/in/x.csv", "./in/x.csv"],
  ["jobs/day/a.flow.yaml", "jobs.csv", "../../jobs.csv"],
  ["jobs/a.flow.yaml", "../x.csv", "../../x.csv"],
])("%s names %s as %s", (flow, file, path) => {
  expect([fromFlow(flow, file), fromProject(flow, path)]).toEqual([path, file]);
});

test("parameters are found in settings and formulas", () => {
  const named = parametersNamed(treeOf({ a: "$(x)/$$(not)", b: ["params.y + params.`z z`"] }));
  expect([...named]).toEqual(["x", "y", "z z"]);
});

test("a step with no place goes beside its feeder, clear of others", () => {
  const gates = new Map(["a", "b", "constructor"].map((name) => [name, { inputs: ["in"], outputs: ["out"] }]));
  const hops = hopsOf(treeOf({ hops: ["a -> b", "a -> constructor"] }));
  expect(placesOf(at("a", "b"), gates, hops).get("constructor")).toEqual({ x: 300, y: 110 });
  expect([...arranged(gates, hops).values()].map(({ x }) => x)).toEqual([0, 300, 300]);
});

test("pasted steps bring the service and the parameters that they need", () => {
  const source = treeOf({
    parameters: { unused: "1", file: { type: "path", default: "./in.csv" }, name: "$(file)" },
    services: { db: { type: "database", url: "sqlite:///./a.db" }, other: { type: "smtp" } },
    steps: { a: { type: "x", database: "db", table: "$(name)" }, b: dummy },
    hops: ["a -> b"],
  });
  const fragment = fragmentOf("in/a.flow.yaml", source, "", at("a"), []);
  const { tree } = pasted("b.flow.yaml", treeOf({ steps: {} }), fragment, { x: 50, y: 60 }, new Map());
  expect(plain(tree)).toEqual({
    parameters: { file: { type: "path", default: "./in/in.csv" }, name: "$(file)" },
    services: { db: { type: "database", url: "sqlite:///./in/a.db" } },
    steps: { a: { type: "x", database: "db", table: "$(name)" } },
    layout: { a: ["50", "60"] },
  });
});

test("collapsing keeps the order of united hops, phases, and what a barrier takes for a failure", () => {
  const flow = treeOf({
    steps: { job: { type: "run_flow", phase: "1" }, wait: { type: "barrier", phase: "1" }, last: dummy },
    hops: ["job.error -> wait", "wait -> last", "job -> last", "job -> wait"],
  });
  const { inner, outer } = collapsed(flow, at("job", "wait", "last"), ["wait"], "wait", "./wait.flow.yaml");
  expect(plain(get(inner, "hops"))).toEqual(["in -> wait.failed", "wait -> out", "job_out -> wait"]);
  expect(plain(get(inner, "steps", "in"))).toEqual({ type: "input", phase: "1" });
  expect(plain(get(outer, "hops"))).toEqual([
    "job.error -> wait",
    "wait -> last",
    "job -> last",
    "job -> wait.job_out",
  ]);
  expect(keys(get(outer, "steps"))).toEqual(["job", "wait", "last"]);
});
