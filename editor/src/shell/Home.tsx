import { Button, Group, Text, TextInput, Title } from "@mantine/core";
import { IconPlus, IconRoute, IconSearch, IconUpload } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useMay } from "../access/rights";
import { flowsQuery } from "../api/queries";
import { newFlow, uploadFlow } from "../files/actions";
import { Attention } from "../overview/Attention";
import { FlowTable } from "../overview/FlowTable";
import { attempt } from "../ui/dialogs";
import { Empty, Loading } from "../ui/Empty";
import { openTab } from "./tabs";

export function Home() {
  const may = useMay();
  const flows = useQuery(flowsQuery).data;
  const [search, setSearch] = useState("");
  const buttons = may.edit && (
    <>
      <Button leftSection={<IconPlus size={15} />} onClick={() => newFlow("")}>
        Make a flow
      </Button>
      <Button
        variant="default"
        leftSection={<IconUpload size={15} />}
        onClick={() => attempt(() => uploadFlow("", (flow) => openTab("flow", flow)))}
      >
        Upload one…
      </Button>
    </>
  );
  if (!flows) return <Loading />;
  if (!flows.length) {
    const text = "A flow reads rows, changes them step by step, and writes them. Each is a YAML file in this project.";
    return (
      <Empty icon={IconRoute} title="This project has no flows yet" text={text}>
        {buttons}
      </Empty>
    );
  }
  const words = search.trim().toLowerCase();
  const found = flows.filter(({ flow, name, description }) =>
    [flow, name, description].some((text) => text.toLowerCase().includes(words)),
  );
  return (
    <div className="fill scrolls">
      <div className="page overview">
        <Attention flows={flows} />
        <Group mb="xs" gap="xs">
          <Title order={2} size="h4" mr="auto">
            Flows
          </Title>
          <TextInput
            aria-label="Filter the flows"
            placeholder="Filter"
            w={180}
            leftSection={<IconSearch size={14} />}
            value={search}
            onChange={(event) => setSearch(event.target.value)}
          />
          {buttons}
        </Group>
        {found.length ? (
          <FlowTable key={words} flows={found} />
        ) : (
          <Text size="xs" c="dimmed" ta="center" py="lg">
            No flow matches the filter.
          </Text>
        )}
      </div>
    </div>
  );
}
