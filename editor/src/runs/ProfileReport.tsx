import { useComputedColorScheme } from "@mantine/core";
import { openModal } from "../ui/modals";

/** The page comes from the server, and is kept apart from this one. */
function ProfileReport({ run, gate }: { run: number; gate?: string }) {
  const colorScheme = useComputedColorScheme();
  const query = gate ? `?${new URLSearchParams({ gate }).toString()}` : "";
  return (
    <iframe
      className="report"
      title="Profile report"
      sandbox="allow-scripts"
      style={{ colorScheme }}
      src={`/api/runs/${String(run)}/report${query}`}
    />
  );
}

/** `part` says how many of the gate's rows it covers, unless that is all. */
export function showProfile(run: number, gate?: string, part?: string): void {
  openModal({
    title: `Profile of ${gate ?? `run ${String(run)}`}${part ? `: only ${part}` : ""}`,
    size: "min(1300px, 94vw)",
    yOffset: "2.5vh",
    styles: { body: { padding: 0, height: "calc(95vh - 62px)" } },
    children: <ProfileReport run={run} gate={gate} />,
  });
}
