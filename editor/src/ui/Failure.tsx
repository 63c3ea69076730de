import { Alert, type AlertProps } from "@mantine/core";
import { IconAlertCircle } from "@tabler/icons-react";
import { sentence } from "./wording";

export function Failure({ error, ...props }: { error: Error | string | null | undefined } & AlertProps) {
  if (!error) return null;
  const text = typeof error === "string" ? error : error.message;
  return (
    <Alert color="red" p="xs" icon={<IconAlertCircle size={18} />} {...props}>
      <div className={/^ +\^+$/m.test(text) ? "message mono" : "message"} style={{ fontSize: 13 }}>
        {sentence(text)}
      </div>
    </Alert>
  );
}
