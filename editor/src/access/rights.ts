import { createContext, use } from "react";
import type { User } from "../api/types";

export const ROLES = ["viewer", "operator", "dev", "admin"] as const;

export const Me = createContext<User>({ name: "", role: "viewer", grants: [] });

export function useMay() {
  const { role, grants } = use(Me);
  const isAtLeast = (least: User["role"]) => ROLES.indexOf(role) >= ROLES.indexOf(least);
  return {
    operate: isAtLeast("operator"),
    edit: isAtLeast("dev"),
    administer: isAtLeast("admin"),
    readData: grants.includes("read_data"),
    runCode: grants.includes("run_code"),
  };
}
