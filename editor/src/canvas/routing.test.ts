import { expect, test } from "vitest";
import { hopsOf } from "../model/hops";
import { treeOf } from "../model/samples";
import { routesOf } from "./routing";

const places = new Map(["a", "b", "c"].map((name, at) => [name, { x: at * 300, y: 0 }]));
const gates = new Map([...places.keys()].map((name) => [name, { inputs: ["in"], outputs: ["true", "false"] }]));
const routes = (...hops: string[]) => [...routesOf(places, gates, hopsOf(treeOf({ hops }))).values()];

test("a hop goes above a step that is in its way", () => {
  expect(routes("a.true -> c")).toEqual([{ lane: -48, nudge: 0 }]);
});

test("the words of two hops between the same steps are a line apart", () => {
  expect(routes("a.true -> b", "a.false -> b").map(({ nudge }) => nudge)).toEqual([0, 13]);
});
