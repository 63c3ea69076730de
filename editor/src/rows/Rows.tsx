import { lazy, Suspense } from "react";
import { Empty, Loading } from "../ui/Empty";
import type { GridProps } from "./RowGrid";

const RowGrid = lazy(() => import("./RowGrid"));

export const FIRST_PAGE = 200;

/** The grid is large, and is loaded only once there are rows to show. */
export function Rows({ whenEmpty, ...props }: GridProps & { whenEmpty: string }) {
  if (!props.first.total) return <Empty title="No rows" text={whenEmpty} />;
  return (
    <Suspense fallback={<Loading />}>
      <RowGrid key={JSON.stringify(props.first.fields)} {...props} />
    </Suspense>
  );
}
