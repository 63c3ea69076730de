import { Alert, Tabs } from "@mantine/core";
import { useDocumentTitle, useHotkeys, useWindowEvent } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { ReactFlowProvider } from "@xyflow/react";
import { useState } from "react";
import { useMay } from "../access/rights";
import { flowsQuery } from "../api/queries";
import { FileBrowser } from "../data/FileBrowser";
import { FlowTab } from "../editing/FlowTab";
import { Palette } from "../editing/Palette";
import { FlowTree } from "../files/FlowTree";
import { HistoryPage } from "../runs/History";
import { RunTab } from "../runs/RunTab";
import { SettingsPage } from "../settings/SettingsPage";
import { pick } from "../ui/Picker";
import { sentence } from "../ui/wording";
import { Boundary } from "./Boundary";
import { Header } from "./Header";
import { Home } from "./Home";
import { showShortcuts } from "./Shortcuts";
import { useSideBar } from "./sideBar";
import { titleOf } from "./TabBar";
import { openTab, type Tab, useTabs } from "./tabs";
import "./shell.css";

function Content({ tab }: { tab: Tab | undefined }) {
  if (tab?.kind === "flow") return <FlowTab flow={tab.name} query={tab.query} />;
  if (tab?.kind === "run") return <RunTab id={Number(tab.name)} />;
  if (tab?.kind === "settings") return <SettingsPage page={tab.name} />;
  return tab ? <HistoryPage /> : <Home />;
}

function Side({ hasPalette }: { hasPalette: boolean }) {
  const [part, setPart] = useState<string | null>("flows");
  const hasFiles = useMay().edit;
  const shown = (part === "steps" && hasPalette) || (part === "files" && hasFiles) ? part : "flows";
  return (
    <Tabs className="column" value={shown} onChange={setPart}>
      <Tabs.List grow h={44} flex="none">
        <Tabs.Tab value="flows">Flows</Tabs.Tab>
        {hasPalette && <Tabs.Tab value="steps">Steps</Tabs.Tab>}
        {hasFiles && <Tabs.Tab value="files">Files</Tabs.Tab>}
      </Tabs.List>
      <Tabs.Panel value="flows" className="fill">
        <FlowTree />
      </Tabs.Panel>
      {hasPalette && (
        <Tabs.Panel value="steps" className="fill">
          <Boundary>
            <Palette />
          </Boundary>
        </Tabs.Panel>
      )}
      {hasFiles && (
        <Tabs.Panel value="files" className="fill">
          {shown === "files" && <FileBrowser />}
        </Tabs.Panel>
      )}
    </Tabs>
  );
}

export function Shell({ project }: { project: string }) {
  const { shown } = useTabs();
  const may = useMay();
  const sideBar = useSideBar();
  const { data: flows = [], error } = useQuery(flowsQuery);
  const choices = flows.map(({ flow, name }) => ({ name: flow, detail: name }));
  useDocumentTitle([shown && titleOf(shown), project, "Headrace"].filter(Boolean).join(" · "));
  useHotkeys(
    [
      ["mod+P", () => pick("Open a flow", "Search the flows", choices, (flow) => openTab("flow", flow))],
      ["mod+B", sideBar.toggle],
    ],
    [],
    true,
  );
  useWindowEvent("keydown", ({ key, target }) => {
    if (key === "?" && !(target as Element).closest("input, textarea, [contenteditable], [role=dialog]"))
      showShortcuts();
  });
  return (
    <div className="shell" data-folded={!sideBar.isShown || undefined}>
      <Header project={project} sideBar={sideBar} />
      <aside className="side" aria-label="Project">
        <Side hasPalette={may.edit && shown?.kind === "flow"} />
      </aside>
      <main className="column">
        {error && (
          <Alert color="red" radius={0} py={6} flex="none">
            {sentence(error.message)}. Unsaved work is kept in this browser.
          </Alert>
        )}
        <div className="fill column">
          <Boundary key={shown?.kind === "settings" ? "settings" : JSON.stringify(shown)}>
            <ReactFlowProvider>
              <Content tab={shown} />
            </ReactFlowProvider>
          </Boundary>
        </div>
      </main>
    </div>
  );
}
