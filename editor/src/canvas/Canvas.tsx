import { useComputedColorScheme, Text } from "@mantine/core";
import { useWindowEvent } from "@mantine/hooks";
import {
  Background,
  Controls,
  type EdgeChange,
  MiniMap,
  type NodeChange,
  type NodeProps,
  type OnConnectEnd,
  ReactFlow,
  useReactFlow,
  useViewportStore,
  type Viewport,
} from "@xyflow/react";
import {
  type DragEvent,
  type KeyboardEvent,
  type MouseEvent,
  type ReactNode,
  useEffect,
  useMemo,
  useRef,
  useState,
} from "react";
import { useStepTypes } from "../api/queries";
import { droppedFiles, hasFiles } from "../data/drops";
import { GRID, type Point } from "../model/layout";
import { hueOf } from "../ui/StepIcon";
import {
  type AnyNode,
  type Drawing,
  edgesOf,
  type HopEdge,
  type LabelNode,
  type Overlay,
  nodesOf,
  reconciled,
  type Target,
  targetOf,
} from "./drawing";
import { CanvasGestures, DRAGGED, type Gestures, WHOLE_STEP } from "./gestures";
import { HopLine } from "./HopLine";
import { StepCard } from "./StepCard";
import { FITTING, useFitting } from "./useFitting";
import { useFocusOnSelection } from "./useFocusOnSelection";
import "./canvas.css";

/** One end of a hop that is being drawn. With no gate, it is the step as a whole. */
export interface End {
  step: string;
  gate?: string;
}

interface Editing {
  onMove: (places: ReadonlyMap<string, Point>) => void;
  /** To a point, if it was let go on the bare canvas. */
  onConnect: (from: End, to: End | Point) => void;
  onDrop: (kind: keyof typeof DRAGGED, name: string, at: Point) => void;
  /** Files from the user's own machine. */
  onDropFiles: (files: File[], at: Point) => void;
}

interface Props {
  /** What its view is remembered by. */
  name: string;
  drawing: Drawing;
  overlay: Overlay;
  gestures: Gestures;
  selected: ReadonlySet<string>;
  onSelect: (change: (old: ReadonlySet<string>) => ReadonlySet<string>) => void;
  onOpen: (target: Target) => void;
  onMenu: (event: MouseEvent | globalThis.MouseEvent, target: Target) => void;
  editing?: Editing;
  children?: ReactNode;
}

const NODE_TYPES = {
  step: StepCard,
  label: ({ data }: NodeProps<LabelNode>) => <Text className="label message">{data.text}</Text>,
};
const EDGE_TYPES = { hop: HopLine };
const SNAP: [number, number] = [GRID, GRID];
const MANY_KEYS = ["Control", "Meta"];
const NO_CREDIT_LINK = { hideAttribution: true };
const FEWEST_FOR_A_MAP = 2;
// With so many steps from so far, what is too small to read is not painted, which keeps the view smooth.
const [MANY, FAR] = [60, 0.33];
// As the view is zoomed out, a step's name takes more and more of its card, so that it can still be read.
const SCALES = [
  { below: 0.62, scale: "tiny" },
  { below: 0.8, scale: "small" },
];
const HINTS = { "node.a11yDescription.default": "Enter opens it, Space selects it, and the arrow keys then move it." };
const views = new Map<string, Viewport>();

/** React Flow's own copy of what is wanted, which it changes as things are measured and dragged. */
function useOwnCopy<T extends AnyNode | HopEdge>(wanted: T[]) {
  const [state, setState] = useState({ wanted, own: wanted });
  if (state.wanted !== wanted) setState({ wanted, own: reconciled(state.own, wanted) });
  return [state.own, (change: (own: T[]) => T[]) => setState((old) => ({ ...old, own: change(old.own) }))] as const;
}

export function Canvas({
  name,
  drawing,
  overlay,
  gestures,
  selected,
  onSelect,
  onOpen,
  onMenu,
  editing,
  children,
}: Props) {
  const types = useStepTypes();
  const { screenToFlowPosition } = useReactFlow();
  const [nodes, changeNodes] = useOwnCopy(
    useMemo(() => nodesOf(drawing, overlay, selected), [drawing, overlay, selected]),
  );
  const [edges] = useOwnCopy(useMemo(() => edgesOf(drawing, overlay, selected), [drawing, overlay, selected]));
  const [view] = useState(views.get(name));
  const [isFitted] = useState(!view && nodes.length > 0);
  const frame = useRef<HTMLDivElement>(null);
  useFitting(frame);
  useFocusOnSelection(frame, selected);
  // So that the keys work at once in a tab that has just been opened.
  useEffect(() => void (document.querySelector("[aria-modal=true]") ?? frame.current?.focus()), []);
  const isFar = useViewportStore(({ transform: [, , zoom] }) => zoom < FAR);
  const scale = useViewportStore(({ transform: [, , zoom] }) => SCALES.find(({ below }) => zoom < below)?.scale);
  const [isShifted, setShifted] = useState(false);
  useWindowEvent("keydown", (event) => setShifted(event.shiftKey));
  useWindowEvent("keyup", (event) => setShifted(event.shiftKey));
  useWindowEvent("blur", () => setShifted(false));

  const select = (changes: (NodeChange | EdgeChange)[]) => {
    const own = changes.filter((change) => change.type === "select");
    const isDropped = (id: string) => own.some((change) => change.id === id && !change.selected);
    const added = own.filter((change) => change.selected).map(({ id }) => id);
    if (own.length) onSelect((old) => new Set([...[...old].filter((id) => !isDropped(id)), ...added]));
  };

  const onConnectEnd: OnConnectEnd = (event, { fromHandle, toHandle }) => {
    const from = fromHandle && targetOf(fromHandle.nodeId);
    const { clientX: x, clientY: y } =
      "changedTouches" in event ? (event.changedTouches[0] ?? { clientX: 0, clientY: 0 }) : event;
    const under = document.elementFromPoint(x, y);
    const aimed = toHandle?.type === "target" ? toHandle : undefined;
    const id = aimed?.nodeId ?? under?.closest(".react-flow__node")?.getAttribute("data-id");
    if (from?.kind !== "step" || id === fromHandle?.nodeId) return;
    const start = { step: from.name, gate: fromHandle?.id === WHOLE_STEP ? undefined : (fromHandle?.id ?? undefined) };
    const to = id ? targetOf(id) : undefined;
    if (to?.kind === "step") editing?.onConnect(start, { step: to.name, gate: aimed?.id ?? undefined });
    else if (under?.matches(".react-flow__pane")) editing?.onConnect(start, screenToFlowPosition({ x, y }));
  };

  const dragged = ({ dataTransfer }: DragEvent) =>
    editing && (["step", "flow", "file"] as const).find((kind) => dataTransfer.types.includes(DRAGGED[kind]));

  const onKeyDownCapture = (event: KeyboardEvent) => {
    const own = event.target instanceof Element ? event.target : undefined;
    const [only, ...others] = nodes.filter((node) => node.selected);
    const id = own?.matches(".react-flow__node")
      ? own.getAttribute("data-id")
      : own === event.currentTarget && !others.length && only?.id;
    if (!id || event.key !== "Enter" || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    onOpen(targetOf(id));
  };

  return (
    <div
      ref={frame}
      className="canvas"
      role="region"
      aria-label="Canvas"
      tabIndex={0}
      data-far={(isFar && nodes.length > MANY) || undefined}
      data-scale={scale}
      data-shifted={isShifted || undefined}
      onKeyDownCapture={onKeyDownCapture}
      onContextMenu={(event) => event.target === event.currentTarget && onMenu(event, { kind: "canvas" })}
      onDragOver={(event) => (dragged(event) ?? (editing && hasFiles(event.dataTransfer))) && event.preventDefault()}
      onDrop={(event) => {
        const kind = dragged(event);
        const at = screenToFlowPosition({ x: event.clientX, y: event.clientY });
        if (kind) editing?.onDrop(kind, event.dataTransfer.getData(DRAGGED[kind]), at);
        else if (hasFiles(event.dataTransfer)) editing?.onDropFiles(droppedFiles(event.dataTransfer), at);
      }}
    >
      <CanvasGestures value={gestures}>
        <ReactFlow<AnyNode, HopEdge>
          nodes={nodes}
          edges={edges}
          nodeTypes={NODE_TYPES}
          edgeTypes={EDGE_TYPES}
          forceColorMode={useComputedColorScheme()}
          onNodesChange={(changes) => {
            const dropped = changes.getByType("position").filter((change) => !change.dragging);
            changeNodes((own) => changes.applyTo(own));
            select(changes.toArray());
            if (dropped.length)
              editing?.onMove(new Map(dropped.flatMap(({ id, position }) => (position ? [[id, position]] : []))));
          }}
          onEdgesChange={(changes) => select(changes.toArray())}
          onNodeDoubleClick={(_, { id }) => onOpen(targetOf(id))}
          onEdgeClick={(_, { data }) => data && gestures.look({ kind: "hop", hop: data.hop })}
          onNodeContextMenu={(event, { id }) => onMenu(event, targetOf(id))}
          onSelectionContextMenu={(event, [first]) => first && onMenu(event, targetOf(first.id))}
          onEdgeContextMenu={(event, { data }) => data && onMenu(event, { kind: "hop", hop: data.hop })}
          onPaneContextMenu={(event) => onMenu(event, { kind: "canvas" })}
          onConnectEnd={onConnectEnd}
          onMoveEnd={(_, viewport) => views.set(name, viewport)}
          defaultViewport={view}
          fitView={isFitted}
          fitViewOptions={FITTING}
          minZoom={0.05}
          nodesDraggable={Boolean(editing)}
          nodesConnectable={Boolean(editing)}
          edgesFocusable={false}
          elevateEdgesOnSelect={false}
          connectOnClick={false}
          zoomOnDoubleClick={false}
          deleteKeyCode={null}
          panActivationKeyCode={null}
          multiSelectionKeyCode={MANY_KEYS}
          snapToGrid
          snapGrid={SNAP}
          proOptions={NO_CREDIT_LINK}
          ariaLabelConfig={HINTS}
        >
          {!isFar && <Background gap={2 * GRID} size={1.3} />}
          <Controls showInteractive={false} fitViewOptions={FITTING} orientation="horizontal" />
          {nodes.length >= FEWEST_FOR_A_MAP && (
            <MiniMap<AnyNode>
              pannable
              zoomable
              style={{ width: 150, height: 90 }}
              nodeBorderRadius={12}
              nodeColor={(node) =>
                `hsl(${String(node.type === "step" ? hueOf(types.get(node.data.type)) : 45)} 50% 58%)`
              }
            />
          )}
        </ReactFlow>
      </CanvasGestures>
      {children && <div className="over-canvas">{children}</div>}
    </div>
  );
}
