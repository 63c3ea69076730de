import { Button, Text, useComputedColorScheme, useMantineColorScheme } from "@mantine/core";
import {
  IconHistory,
  IconKey,
  IconKeyboard,
  IconLayoutSidebarLeftCollapse,
  IconLayoutSidebarLeftExpand,
  IconLogout,
  IconMoon,
  IconSettings,
  IconSun,
  IconUser,
} from "@tabler/icons-react";
import { use } from "react";
import { Me } from "../access/rights";
import { api } from "../api/client";
import { forgetAll } from "../drafts/storage";
import { unsavedFlows } from "../drafts/store";
import { changeMyPassword } from "../settings/Users";
import { confirm } from "../ui/dialogs";
import { IconButton } from "../ui/IconButton";
import logo from "../ui/logo.svg";
import { openMenu } from "../ui/menu";
import { showShortcuts } from "./Shortcuts";
import type { SideBar } from "./sideBar";
import { TabBar } from "./TabBar";
import { openTab } from "./tabs";

/** The next person at this browser is to find nothing. */
async function leave(): Promise<void> {
  await api.POST("/api/auth/logout");
  forgetAll();
  location.assign("/");
}

function signOut(): unknown {
  const unsaved = unsavedFlows();
  if (!unsaved.length) return leave();
  return confirm("Sign out?", `The unsaved changes to these will be lost:\n${unsaved.join("\n")}`, "Sign out", leave);
}

export function Header({ project, sideBar }: { project: string; sideBar: SideBar }) {
  const me = use(Me);
  const { setColorScheme } = useMantineColorScheme();
  const isDark = useComputedColorScheme() === "dark";
  const isLocal = !/^\(|:/.test(me.name);
  return (
    <header className="header">
      <div className="brand">
        <img src={logo} alt="" width={24} height={24} />
        <Text component="h1" size="sm" fw={650}>
          Headrace
        </Text>
        <Text size="xs" c="dimmed" className="fill" truncate title={project}>
          {project}
        </Text>
        <IconButton
          icon={sideBar.isShown ? IconLayoutSidebarLeftCollapse : IconLayoutSidebarLeftExpand}
          label={sideBar.isShown ? "Hide the side bar" : "Show the side bar"}
          keys="mod+B"
          onClick={sideBar.toggle}
        />
      </div>
      <TabBar />
      <IconButton icon={IconHistory} label="History" onClick={() => openTab("history")} />
      <IconButton icon={IconSettings} label="Settings" onClick={() => openTab("settings", "services")} />
      <IconButton icon={IconKeyboard} label="Keyboard shortcuts" keys="?" onClick={showShortcuts} />
      <IconButton
        icon={isDark ? IconSun : IconMoon}
        label={isDark ? "Light theme" : "Dark theme"}
        onClick={() => setColorScheme(isDark ? "light" : "dark")}
      />
      <Button
        className="account"
        aria-label={me.name}
        variant="subtle"
        color="gray"
        c="inherit"
        px={8}
        maw={180}
        flex="none"
        leftSection={<IconUser size={16} stroke={1.7} />}
        aria-haspopup="menu"
        onClick={(event) =>
          openMenu(event, [
            [me.role, ...me.grants].join(", "),
            isLocal && { label: "Change password…", icon: IconKey, run: changeMyPassword },
            { label: "Sign out", icon: IconLogout, run: signOut },
          ])
        }
      >
        {me.name}
      </Button>
    </header>
  );
}
