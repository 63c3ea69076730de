import { useQuery, useSuspenseQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { Me } from "../access/rights";
import { SignIn } from "../access/SignIn";
import { api, ApiError, body, queries } from "../api/client";
import { projectQuery } from "../api/queries";
import type { User } from "../api/types";
import { revert } from "../drafts/disk";
import { followNewSubflows } from "../drafts/newSubflows";
import { followRenamesElsewhere } from "../drafts/renaming";
import { setStorageScope } from "../drafts/storage";
import { followOtherWindows } from "../drafts/store";
import { attempt } from "../ui/dialogs";
import { Modals } from "../ui/modals";
import { Shell } from "./Shell";
import { followAddress } from "./tabs";

async function whoAsks(): Promise<User | null> {
  return body(api.GET("/api/me")).catch((error: unknown) => {
    if (error instanceof ApiError && error.status === 401) return null;
    throw error;
  });
}

async function begin(user: string) {
  const { id, name } = await queries.fetchQuery(projectQuery);
  setStorageScope(id, user);
  followAddress();
  followOtherWindows((flow) => attempt(() => revert(flow)));
  followRenamesElsewhere();
  followNewSubflows();
  return { user, project: name };
}

function Workplace({ me }: { me: User }) {
  const { user, project } = useSuspenseQuery({
    queryKey: ["begun"],
    queryFn: () => begin(me.name),
    staleTime: Infinity,
    gcTime: Infinity,
  }).data;
  // The page still holds what the person before has seen.
  useEffect(() => void (user !== me.name && location.reload()), [user, me.name]);
  return user === me.name && <Shell project={project} />;
}

export function App() {
  const { data: me } = useQuery({ queryKey: ["me"], queryFn: whoAsks, throwOnError: (_, query) => !query.state.data });
  if (!me) return me === null && <SignIn />;
  return (
    <Me value={me}>
      <Workplace me={me} />
      <Modals />
    </Me>
  );
}
