import { Anchor, Badge, Button, Group, Table, Text, Title } from "@mantine/core";
import { IconPlus, IconRoute, IconUpload } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useMay } from "../access/rights";
import { flowsQuery } from "../api/queries";
import { newFlow, uploadFlow } from "../files/actions";
import { FLOW_ENDING } from "../model/paths";
import { Status } from "../runs/Status";
import { attempt } from "../ui/dialogs";
import { Empty, Loading } from "../ui/Empty";
import { moment } from "../ui/wording";
import { linkTo, openTab } from "./tabs";

export function Home() {
  const may = useMay();
  const flows = useQuery(flowsQuery).data;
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
  return (
    <div className="fill scrolls">
      <div className="page">
        <Group mb="sm" gap="xs">
          <Title order={2} size="h4" mr="auto">
            Flows
          </Title>
          {buttons}
        </Group>
        <Table highlightOnHover layout="fixed">
          <Table.Thead>
            <Table.Tr>
              <Table.Th w="28%">Flow</Table.Th>
              <Table.Th>About</Table.Th>
              <Table.Th w={190}>Runs</Table.Th>
              <Table.Th w={110}>Last run</Table.Th>
            </Table.Tr>
          </Table.Thead>
          <Table.Tbody>
            {flows.map((each) => (
              <Table.Tr key={each.flow}>
                <Table.Td>
                  <Anchor href={linkTo("flow", each.flow)} size="xs" fw={600}>
                    {each.flow.replace(FLOW_ENDING, "")}
                  </Anchor>
                </Table.Td>
                <Table.Td>
                  <Text size="xs">{each.name}</Text>
                  <Text fz={12} lineClamp={2} c={each.fault ? "var(--bad)" : "dimmed"}>
                    {each.fault ?? each.description}
                  </Text>
                </Table.Td>
                <Table.Td>
                  {each.is_disabled ? (
                    <Badge color="gray">Disabled</Badge>
                  ) : each.next_run ? (
                    `Next ${moment(each.next_run)}`
                  ) : (
                    <Text span inherit c="dimmed">
                      {each.is_always_on ? "Always on" : "By hand"}
                    </Text>
                  )}
                </Table.Td>
                <Table.Td>
                  {each.last_status && (
                    <a href={linkTo("run", each.last_run_id ?? "")} className="plain">
                      <Status status={each.last_status} />
                    </a>
                  )}
                </Table.Td>
              </Table.Tr>
            ))}
          </Table.Tbody>
        </Table>
      </div>
    </div>
  );
}
