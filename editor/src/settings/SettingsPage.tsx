import { Tabs, Text, Title } from "@mantine/core";
import { useMay } from "../access/rights";
import { Boundary } from "../shell/Boundary";
import { openTab } from "../shell/tabs";
import { Prose } from "../ui/Prose";
import { Audit } from "./Audit";
import { Drivers } from "./Drivers";
import { ParameterSets } from "./ParameterSets";
import { Secrets } from "./Secrets";
import { Services } from "./Services";
import { Users } from "./Users";

const PAGES = [
  {
    page: "services",
    title: "Services",
    Content: Services,
    about: "Databases, mail servers and sign-ins that every flow can use. They are kept in `headrace.yaml`.",
  },
  {
    page: "parameters",
    title: "Parameter sets",
    Content: ParameterSets,
    about: "Values for flows' parameters. A run may name sets, which beat those of every flow.",
  },
  {
    page: "secrets",
    title: "Secrets",
    Content: Secrets,
    needs: "edit",
    about: "Passwords and tokens, stored encrypted. A setting or a parameter names one, so that no file holds it.",
  },
  {
    page: "drivers",
    title: "Drivers",
    Content: Drivers,
    needs: "edit",
    about: "Python packages for more kinds of database, uploaded as wheels. Nothing is fetched.",
  },
  {
    page: "users",
    title: "Users",
    Content: Users,
    needs: "administer",
    about: "Who may sign in with a password. Those of a sign-in provider are managed there.",
  },
  {
    page: "audit",
    title: "Audit log",
    Content: Audit,
    needs: "administer",
    about: "Who changed what, or tried to. No value is ever recorded.",
  },
] as const;

export function SettingsPage({ page }: { page: string }) {
  const may = useMay();
  const pages = PAGES.filter((each) => !("needs" in each) || may[each.needs]);
  const shown = pages.find((each) => each.page === page) ?? PAGES[0];
  return (
    <div className="fill scrolls">
      <Tabs className="page" value={shown.page} onChange={(other) => openTab("settings", other ?? "")}>
        <Title order={2} size="h4" mb="xs">
          Settings
        </Title>
        <Tabs.List>
          {pages.map((each) => (
            <Tabs.Tab key={each.page} value={each.page}>
              {each.title}
            </Tabs.Tab>
          ))}
        </Tabs.List>
        <Tabs.Panel value={shown.page}>
          <Text size="xs" c="dimmed" my="md">
            <Prose text={shown.about} />
          </Text>
          <Boundary key={shown.page}>
            <shown.Content />
          </Boundary>
        </Tabs.Panel>
      </Tabs>
    </div>
  );
}
