/** All that the toolbar, the menus and the keys can do in a flow. What may not be done now is false. */

import {
  IconAdjustmentsHorizontal,
  IconArrowBackUp,
  IconArrowForwardUp,
  IconArrowNarrowRight,
  IconClipboard,
  IconCopy,
  IconCopyPlus,
  IconCursorText,
  IconCut,
  IconDeviceFloppy,
  IconFileImport,
  IconHierarchy2,
  IconNote,
  IconPlayerPlay,
  IconPlus,
  IconSearch,
  IconSelectAll,
  IconSitemap,
  IconTrash,
  IconUpload,
} from "@tabler/icons-react";
import { useReactFlow } from "@xyflow/react";
import type { AlwaysOnState } from "../always-on/state";
import type { End } from "../canvas/Canvas";
import { stepId } from "../canvas/drawing";
import { FITTING } from "../canvas/useFitting";
import { bringIntoView, canvasFrame } from "../canvas/viewport";
import { pickFileToRead } from "../data/readers";
import { redo, undo } from "../drafts/store";
import { uploadFlow } from "../files/actions";
import { arranged, freePlace, type Point, STEP_WIDTH, withPlaces } from "../model/layout";
import { folderOf } from "../model/paths";
import { type Mapping, mapping } from "../model/tree";
import { askToRun } from "../runs/RunDialog";
import type { Action } from "../ui/menu";
import { collapse } from "./collapsing";
import { saveFlow } from "./saving";
import { copied, copy, cut, duplicate, paste, remove, selectAll } from "./selectionActions";
import type { Session } from "./session";
import { addStep, askLabel, askName, findStep, nextPlace, pickTarget, pickType, stepForFlow } from "./stepActions";

/** With no step, the flow's own settings. */
export type Configure = (step?: string, setting?: string) => void;

export type Commands = ReturnType<typeof useCommands>;

function focusOn(name: string): void {
  // It is drawn, and the dialog has given the focus back, only after this.
  setTimeout(
    () => document.querySelector<HTMLElement>(`[data-id="${stepId(name)}"]`)?.focus({ preventScroll: true }),
    60,
  );
}

function when(isPossible: unknown, action: Action): Action | false {
  return Boolean(isPossible) && action;
}

export function useCommands(current: Session, alwaysOn: AlwaysOnState, configure: Configure) {
  const view = useReactFlow();
  const { flow, draft, drawing, isEditable, may } = current;
  const centred = ({ x, y }: Point) => ({ x: x - STEP_WIDTH / 2, y: y - 30 });
  const middle = () => {
    const { x, y, width, height } = canvasFrame();
    return centred(view.screenToFlowPosition({ x: x + width / 3, y: y + height / 2 }));
  };
  const reveal = (name: string) => {
    const at = drawing.places.get(name);
    if (at) bringIntoView(view, at, Math.max(0.8, view.getZoom()));
    current.setSelected(new Set([stepId(name)]));
    focusOn(name);
  };
  const place = (at?: Point, from?: End) => (at ? { at: centred(at), from } : nextPlace(current, middle()));
  const add = (name: string, step: Parameters<typeof addStep>[2], spot: ReturnType<typeof place>) => {
    const own = addStep(current, name, step, spot.at, spot.from);
    bringIntoView(view, spot.at);
    return own;
  };
  const addType = (type: string, at?: Point, from?: End) => focusOn(add(type, mapping({ type }), place(at, from)));
  const addFlow = async (file: string, at?: Point) => {
    const { name, step } = await stepForFlow(flow, file);
    configure(add(name, step, place(at)));
  };
  const addSource = (name: string, step: Mapping, at?: Point) =>
    focusOn(add(name, step, { at: freePlace(at ? centred(at) : middle(), drawing.places) }));
  const pickStep = (at?: Point, from?: End) => pickType(current, (type) => addType(type, at, from));
  const arrange = () => {
    current.change((tree) => withPlaces(tree, arranged(drawing.gates, drawing.hops)));
    setTimeout(() => void view.fitView(FITTING), 60);
  };

  const ofFlow = {
    save: when(may.edit, {
      label: "Save",
      icon: IconDeviceFloppy,
      keys: "mod+S",
      run: () => saveFlow(current, alwaysOn),
    }),
    undo: when(may.edit && draft.past.length, {
      label: "Undo",
      icon: IconArrowBackUp,
      keys: "mod+Z",
      run: () => undo(flow),
    }),
    redo: when(may.edit && draft.future.length, {
      label: "Redo",
      icon: IconArrowForwardUp,
      keys: "mod+shift+Z",
      run: () => redo(flow),
    }),
    run: when(may.operate && !current.nest && !current.isAlwaysOn && drawing.gates.size, {
      label: "Run…",
      icon: IconPlayerPlay,
      keys: "mod+Enter",
      run: () => askToRun(flow, drawing.tree, { first: (then) => saveFlow(current, alwaysOn, then) }),
    }),
    arrange: when(isEditable && drawing.gates.size, {
      label: "Arrange the steps",
      icon: IconHierarchy2,
      keys: "L",
      run: arrange,
    }),
    find: when(drawing.gates.size, {
      label: "Find a step…",
      icon: IconSearch,
      keys: "/",
      run: () => findStep(current, reveal),
    }),
    fit: { label: "Fit the view", keys: "0", run: () => view.fitView(FITTING) },
    selectAll: when(drawing.gates.size, {
      label: "Select all",
      icon: IconSelectAll,
      keys: "mod+A",
      run: () => selectAll(current),
    }),
    settings: { label: "Flow settings…", icon: IconAdjustmentsHorizontal, run: () => configure() },
  };

  const atPoint = (at?: Point) => ({
    add: when(isEditable, { label: "Add step…", icon: IconPlus, keys: "A", run: () => pickStep(at) }),
    reader: when(isEditable && may.readData, {
      label: "Add a reader for a file…",
      icon: IconFileImport,
      run: () => pickFileToRead(flow, at),
    }),
    label: when(isEditable, {
      label: "Add label…",
      icon: IconNote,
      run: () => askLabel(current, { text: "", at: at ?? middle() }),
    }),
    upload: when(isEditable, {
      label: "Upload a subflow…",
      icon: IconUpload,
      run: () => uploadFlow(folderOf(flow), (file) => addFlow(file, at)),
    }),
    paste: when(isEditable, {
      label: "Paste",
      icon: IconClipboard,
      keys: "mod+V",
      run: () => paste(current, copied(), at, middle()),
    }),
  });

  /** A menu is about what was clicked, which need not be what is selected yet. */
  const ofSelection = (session: Session) => {
    const { selectedSteps, selectedLabels } = session;
    const [step = ""] = selectedSteps;
    const [isOne, hasAny] = [selectedSteps.length === 1, selectedSteps.length + selectedLabels.length];
    return {
      rename: when(isEditable && isOne, {
        label: "Rename…",
        icon: IconCursorText,
        keys: "F2",
        run: () => askName(session, step, focusOn),
      }),
      connect: when(isEditable && isOne && drawing.gates.get(step)?.outputs.length, {
        label: "Connect to…",
        icon: IconArrowNarrowRight,
        keys: "C",
        run: () => pickTarget(session, step),
      }),
      collapse: when(isEditable && step, {
        label: "Collapse into a subflow…",
        icon: IconSitemap,
        keys: "mod+G",
        run: () => collapse(session),
      }),
      cut: when(isEditable && hasAny, { label: "Cut", icon: IconCut, keys: "mod+X", run: () => cut(session) }),
      copy: when(may.edit && hasAny, { label: "Copy", icon: IconCopy, keys: "mod+C", run: () => copy(session) }),
      duplicate: when(isEditable && hasAny, {
        label: "Duplicate",
        icon: IconCopyPlus,
        keys: "mod+D",
        run: () => duplicate(session),
      }),
      remove: when(isEditable && session.selected.size, {
        label: "Delete",
        icon: IconTrash,
        keys: "Delete",
        isDanger: true,
        run: () => remove(session),
      }),
    };
  };

  return {
    ofFlow,
    atPoint,
    ofSelection,
    addType,
    addFlow,
    addSource,
    pickStep,
    reveal,
    pointOf: view.screenToFlowPosition,
  };
}
