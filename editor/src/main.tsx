import "@fontsource-variable/inter";
import "@fontsource-variable/jetbrains-mono";
import "@mantine/core/styles.css";
import "@mantine/notifications/styles.css";
import "@xyflow/react/style.css";
import "./ui/base.css";
import { MantineProvider } from "@mantine/core";
import { Notifications } from "@mantine/notifications";
import { QueryClientProvider } from "@tanstack/react-query";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { queries } from "./api/client";
import { ignoreStrayDrops } from "./data/drops";
import { App } from "./shell/App";
import { Boundary } from "./shell/Boundary";
import { ignoreSecondClicks } from "./ui/doubleClicks";
import { PageMenu } from "./ui/menu";
import { theme, variables } from "./ui/theme";

ignoreSecondClicks();
ignoreStrayDrops();

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <QueryClientProvider client={queries}>
      <MantineProvider theme={theme} cssVariablesResolver={variables} defaultColorScheme="auto">
        <Boundary>
          <App />
        </Boundary>
        <PageMenu />
        <Notifications position="bottom-left" />
      </MantineProvider>
    </QueryClientProvider>
  </StrictMode>,
);
