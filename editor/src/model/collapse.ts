/** Some of a flow's steps as a subflow that gives the same rows. */

import { typeOf } from "./gates";
import { type Gate, gateName, type Hop, hopsOf, mapHops } from "./hops";
import { COLUMN, cornerOf, freePlace, type Places, type Point, withPlaces, writtenPlaces } from "./layout";
import { declaredParameters, parametersNeeded, reference } from "./parameters";
import { stepNames, withMentions, withoutSteps, withStep } from "./steps";
import { asText, entries, get, isList, isMapping, type Mapping, mapping, putTop, sole, unusedName } from "./tree";

const SIGNS_OF_FAILURE = ["error", "skipped"];

/** `file` is how the flow names the new one, which is in the same folder. */
export function collapsed(flow: Mapping, places: Places, chosen: readonly string[], name: string, file: string) {
  const isInside = (gate: Gate) => chosen.includes(gate.step);
  const crossing = hopsOf(flow).filter((hop) => isInside(hop.source) !== isInside(hop.target));
  const boundarySteps = new Map<string, string>();
  const boundaryStep = (hop: Hop) => boundarySteps.get(gateName(hop.source)) ?? "";
  const spots = new Map<string, Point>([...places].filter(([step]) => chosen.includes(step)));
  const corner = cornerOf([...spots.values()]);
  const right = Math.max(...[...spots.values()].map(({ x }) => x));

  let inner: Mapping = { entries: flow.entries.filter(({ key }) => ["headrace", "steps", "hops"].includes(key)) };
  for (const { source, target } of crossing) {
    if (boundarySteps.has(gateName(source))) continue;
    const isExit = isInside(source);
    const wanted = isExit ? source.gate : "in";
    const taken = stepNames(inner);
    const own = unusedName(taken.includes(wanted) ? `${source.step}_${source.gate}` : wanted, taken);
    const y = places.get((isExit ? source : target).step)?.y ?? 0;
    boundarySteps.set(gateName(source), own);
    const phase = get(flow, "steps", source.step, "phase");
    inner = withStep(inner, own, mapping({ type: isExit ? "output" : "input", phase }));
    spots.set(own, freePlace({ x: isExit ? right + COLUMN : corner.x - COLUMN, y }, spots));
  }

  // A barrier tells failures by the name of the gate that they come from, which a boundary step would hide.
  const meant = ({ source, target }: Hop) =>
    typeOf(get(flow, "steps", target.step)) === "barrier" && SIGNS_OF_FAILURE.includes(source.gate)
      ? { ...target, gate: "failed" }
      : target;
  inner = mapHops(inner, (hop) => {
    if (isInside(hop.source))
      return isInside(hop.target) ? hop : { ...hop, target: { step: boundaryStep(hop), gate: "in" } };
    return isInside(hop.target) ? { source: { step: boundaryStep(hop), gate: "out" }, target: meant(hop) } : undefined;
  });
  const others = stepNames(flow).filter((step) => !chosen.includes(step));
  // A flow that is arranged anew each time stays so.
  const placed = (tree: Mapping, own: Places) => (writtenPlaces(flow).size ? withPlaces(tree, own) : tree);
  inner = placed(withoutSteps(inner, others), spots);

  // Code may ask for any parameter, and a formula would not keep the spelling of a number such as 1.10.
  const hasCode = chosen.some((each) => typeOf(get(flow, "steps", each)) === "python");
  const needed = hasCode ? declaredParameters(flow) : parametersNeeded(flow, get(inner, "steps"));
  const declared = entries(get(flow, "parameters")).filter(({ key }) => needed.some((each) => each.name === key));
  inner = putTop(inner, "parameters", { entries: declared });
  const given = needed.map(({ name: key, type, default: usual }) => {
    const isNested =
      ["list", "dict"].includes(type) || isList(usual) || (isMapping(usual) && sole(usual, "secret") === undefined);
    return { key, value: isNested ? mapping({ formula: reference("params", key) }) : `$(${key})` };
  });
  const step = mapping({
    type: "subflow",
    flow: asText(file),
    parameters: given.length ? { entries: given } : undefined,
  });

  let outer = mapHops(flow, (hop) => {
    if (isInside(hop.source) === isInside(hop.target)) return isInside(hop.source) ? undefined : hop;
    const own = { step: name, gate: boundaryStep(hop) };
    return isInside(hop.source) ? { source: own, target: meant(hop) } : { ...hop, target: own };
  });
  const hops = get(outer, "hops");
  outer = putTop(withoutSteps(placed(outer, places), chosen), "hops", hops);
  const first = stepNames(flow).findIndex((each) => chosen.includes(each));
  outer = putTop(outer, "steps", {
    entries: entries(get(outer, "steps")).toSpliced(first, 0, { key: name, value: step }),
  });
  const renames = new Map(chosen.map((each) => [each, `${name}/${each}`]));
  outer = placed(outer, new Map([[name, corner]]));
  return { outer: withMentions(outer, renames), inner: withMentions(inner, renames), renames };
}
