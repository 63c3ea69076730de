import { expect, test } from "vitest";
import { plain, treeOf } from "./samples";
import { renamesBetween, type StepIds, typedRenames, withRenames } from "./stepIds";
import { renameStep } from "./steps";

type Steps = Record<string, Record<string, string>>;

/** The ids after renames that are each written `FROM>TO`. */
function after(renames: string, ids: StepIds = []): StepIds {
  const pairs = renames.split(" ").map((each) => each.split(">") as [string, string]);
  return pairs.reduce((now, pair) => withRenames(now, new Map([pair])), ids);
}

test.each([
  ["twice", "a>b b>c", { a: "c" }],
  ["and back", "a>b b>a", {}],
  ["by a swap", "a>t b>a t>b", { a: "b", b: "a" }],
  ["before a new step takes the name and is renamed too", "a>b a>c", { a: "b" }],
  ["onto the name of a deleted step", "a>b", { a: "b" }],
  ["by a collapse whose subflow is then renamed", "a>g/a g>h", { a: "h/a", g: "h" }],
  ["by a collapse into a subflow of its own name", "a>a/a", { a: "a/a" }],
])("a step is renamed %s", (_, renames, wanted) => {
  expect(Object.fromEntries(renamesBetween([], after(renames)))).toEqual(wanted);
});

test("after a save, renames count from the saved names, also for the versions that undo goes back to", () => {
  const saved = after("a>b s>g/s");
  expect(Object.fromEntries(renamesBetween(saved, saved))).toEqual({});
  expect(Object.fromEntries(renamesBetween(saved, []))).toEqual({ b: "a", "g/s": "s" });
  expect(Object.fromEntries(renamesBetween(saved, after("a>c", saved)))).toEqual({ a: "c" });
});

test("a typed name is a rename only if the step's settings are the same, and no other step's are", () => {
  const [one, two] = [{ table: "one" }, { table: "two" }];
  const found = (before: Steps, now: Steps) => [...typedRenames(treeOf({ steps: before }), treeOf({ steps: now }))];
  expect(found({ a: one, b: two }, { z: one, b: two })).toEqual([["a", "z"]]);
  expect(found({ a: one }, { z: two })).toEqual([]);
  expect(found({ a: one, b: one }, { z: one })).toEqual([]);
});

test("a formula that asks which step an error row is from follows the rename", () => {
  const flow = (name: string): { steps: Steps } => ({
    steps: { [name]: { type: "dummy" }, f: { condition: `in.error_step == "${name}" || in.x == "a"` } },
  });
  expect(plain(renameStep(treeOf(flow("a")), "a", "z"))).toEqual(flow("z"));
});
