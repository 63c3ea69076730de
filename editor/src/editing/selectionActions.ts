/** What is done to all that is selected. */

import { labelId, stepId } from "../canvas/drawing";
import { store, loadStored } from "../drafts/storage";
import { draw } from "../drafts/store";
import { cornerOfFragment, type Fragment, fragmentOf, pasted } from "../model/fragments";
import { hopName, mapHops } from "../model/hops";
import { labelsOf, type Point, ROW, STEP_WIDTH, withoutLabels, withPlaces } from "../model/layout";
import { withoutSteps } from "../model/steps";
import { tell } from "../ui/dialogs";
import type { Session } from "./session";

const COPIED = "copied";

function chosen({ flow, draft, drawing, selectedSteps, selectedLabels }: Session): Fragment | undefined {
  const places = new Map([...drawing.places].filter(([name]) => selectedSteps.includes(name)));
  if (!places.size && !selectedLabels.length) return undefined;
  return fragmentOf(flow, drawing.tree, draft.now.text, places, selectedLabels);
}

export function selectAll({ drawing, setSelected }: Session): void {
  setSelected(new Set([...[...drawing.gates.keys()].map(stepId), ...[...drawing.labels.keys()].map(labelId)]));
}

export function remove({ change, selected, selectedSteps, selectedLabels, setSelected }: Session): void {
  change((tree) => {
    const rest = withoutLabels(selectedSteps.length ? withoutSteps(tree, selectedSteps) : tree, selectedLabels);
    return mapHops(rest, (hop) => (selected.has(hopName(hop)) ? undefined : hop));
  });
  setSelected(new Set());
}

/** It can then be pasted in any of the project's flows, also in another window. */
export function copy(session: Session): void {
  const fragment = chosen(session);
  if (fragment && !store(COPIED, fragment))
    throw new Error("the browser's storage is too full to keep a copy of these steps");
}

export function cut(session: Session): void {
  copy(session);
  remove(session);
}

export function copied(): Fragment | undefined {
  return loadStored<Fragment>(COPIED);
}

/** With no point, where they were, or in another flow at the fallback; and as far below that as there is room. */
export function paste(session: Session, fragment: Fragment | undefined, at: Point | undefined, fallback: Point): void {
  if (!fragment) return;
  const { flow, drawing, types } = session;
  const corner = cornerOfFragment(fragment);
  const spot = { ...(at ?? (fragment.flow === flow ? corner : fallback)) };
  const there = [...drawing.places.values(), ...drawing.labels.map((label) => label.at)];
  const covers = ({ at: own }: { at: Point }) =>
    there.some(
      ({ x, y }) =>
        Math.abs(own.x - corner.x + spot.x - x) < STEP_WIDTH && Math.abs(own.y - corner.y + spot.y - y) < 70,
    );
  while ([...fragment.steps, ...fragment.labels].some(covers)) spot.y += ROW;
  const { tree, steps, clashes, paste } = pasted(flow, withPlaces(drawing.tree, drawing.places), fragment, spot, types);
  const labels = [...labelsOf(tree).keys()].slice(drawing.labels.length);
  draw(flow, () => tree, undefined, { paste });
  if (clashes.length)
    tell(`The pasted steps now use this flow's own ${clashes.join(", ")}.`, "Not the same as where they were copied");
  session.setSelected(new Set([...steps.map(stepId), ...labels.map(labelId)]));
}

export function duplicate(session: Session): void {
  paste(session, chosen(session), undefined, { x: 0, y: 0 });
}
