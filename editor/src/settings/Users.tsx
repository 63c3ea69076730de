import { Checkbox, PasswordInput, Select } from "@mantine/core";
import { useSuspenseQuery } from "@tanstack/react-query";
import { use, useState } from "react";
import { Me, ROLES } from "../access/rights";
import { api, body } from "../api/client";
import { refresh } from "../api/queries";
import type { User } from "../api/types";
import { tell } from "../ui/dialogs";
import { DialogForm } from "../ui/Form";
import { NameInput } from "../ui/inputs";
import { openModal } from "../ui/modals";
import { deletion, Listing } from "./Listing";

const ABOUT_ROLES = {
  viewer: "Sees flows, runs and counts.",
  operator: "Also runs, starts and stops flows.",
  dev: "Also changes flows, services and secrets.",
  admin: "Also manages users and drivers.",
};
const USUAL_GRANTS: Record<User["role"], User["grants"]> = {
  viewer: [],
  operator: [],
  dev: ["read_data"],
  admin: ["read_data", "run_code"],
};

function UserForm({ old }: { old?: User }) {
  const [user, setUser] = useState<User>(old ?? { name: "", role: "viewer", grants: [] });
  const [password, setPassword] = useState("");
  const { name, role, grants } = user;
  const save = async () => {
    await (old
      ? api.PUT("/api/users/{name}", { params: { path: { name } }, body: { role, grants } })
      : api.POST("/api/users", { body: { ...user, password } }));
    await Promise.all([refresh("me"), refresh("users")]);
  };
  return (
    <DialogForm verb="Save" act={save} isReady={Boolean(old ?? (name && password))}>
      {!old && <NameInput value={name} onChange={(typed) => setUser({ ...user, name: typed })} />}
      {!old && (
        <PasswordInput
          label="Password"
          autoComplete="new-password"
          value={password}
          onChange={(event) => setPassword(event.target.value)}
        />
      )}
      <Select
        label="Role"
        description={ABOUT_ROLES[role]}
        allowDeselect={false}
        data={ROLES}
        value={role}
        onChange={(now) => now && setUser({ name, role: now, grants: USUAL_GRANTS[now] })}
      />
      <Checkbox.Group label="Grants" value={grants} onChange={(now) => setUser({ ...user, grants: now })}>
        <Checkbox mt={6} value="read_data" label="read_data" description="Sees rows, logs and profiles." />
        <Checkbox
          mt={6}
          value="run_code"
          label="run_code"
          description="Writes Python and commands, and reaches all of the server's files."
        />
      </Checkbox.Group>
    </DialogForm>
  );
}

function PasswordForm({
  needsOld,
  act,
}: {
  needsOld?: boolean;
  act: (password: string, old: string) => Promise<unknown>;
}) {
  const [old, setOld] = useState("");
  const [password, setPassword] = useState("");
  const save = async () => {
    await act(password, old);
    tell("The password is changed, and its sign-ins have ended.");
    await refresh("me");
  };
  return (
    <DialogForm verb="Change it" act={save} isReady={Boolean(password)}>
      {needsOld && (
        <PasswordInput
          label="Old password"
          data-autofocus
          autoComplete="current-password"
          value={old}
          onChange={(event) => setOld(event.target.value)}
        />
      )}
      <PasswordInput
        label="New password"
        data-autofocus
        autoComplete="new-password"
        value={password}
        onChange={(event) => setPassword(event.target.value)}
      />
    </DialogForm>
  );
}

export function changeMyPassword(): void {
  openModal({
    title: "Change your password",
    children: <PasswordForm needsOld act={(now, old) => api.PUT("/api/me/password", { body: { old, new: now } })} />,
  });
}

export function Users() {
  const me = use(Me);
  const users = useSuspenseQuery({ queryKey: ["users"], queryFn: () => body(api.GET("/api/users")) }).data;
  const edit = (old?: User) =>
    openModal({ title: old ? `User ${old.name}` : "Add a user", children: <UserForm old={old} /> });
  const items = users.map((user) => {
    const params = { path: { name: user.name } };
    const reset = (
      <PasswordForm act={(password) => api.PUT("/api/users/{name}/password", { params, body: { password } })} />
    );
    const remove = () => api.DELETE("/api/users/{name}", { params }).then(() => refresh("users"));
    return {
      name: user.name,
      cells: [user.role, user.grants.join(", ")],
      actions: [
        { label: "Edit", run: () => edit(user) },
        {
          label: "New password",
          run: () => openModal({ title: `A new password for ${user.name}`, children: reset }),
        },
        user.name !== me.name && deletion(`the user ${user.name}`, "They are signed out at once.", remove),
      ],
    };
  });
  const whenEmpty =
    "There are no users yet. Once there is an admin, everyone signs in with a password, and the server's link no longer works.";
  return (
    <Listing
      label="Users"
      headings={["Name", "Role", "Grants"]}
      items={items}
      whenEmpty={whenEmpty}
      add={{ label: "Add a user", run: () => edit() }}
    />
  );
}
