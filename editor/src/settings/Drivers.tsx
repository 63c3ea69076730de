import { useSuspenseQuery } from "@tanstack/react-query";
import { useMay } from "../access/rights";
import { api, body } from "../api/client";
import { refresh } from "../api/queries";
import { tell } from "../ui/dialogs";
import { chooseFile } from "../ui/files";
import { deletion, Listing } from "./Listing";

async function upload(): Promise<void> {
  const wheel = await chooseFile(".whl");
  const headers = { "content-type": "application/octet-stream" };
  const { name, version } = await body(
    api.PUT("/api/drivers/{name}", {
      params: { path: { name: wheel.name } },
      headers,
      body: "",
      bodySerializer: () => wheel,
    }),
  );
  tell(`Added ${name} ${version}.`);
  await refresh("drivers");
}

export function Drivers() {
  const { administer } = useMay();
  const drivers = useSuspenseQuery({ queryKey: ["drivers"], queryFn: () => body(api.GET("/api/drivers")) }).data;
  const remove = (name: string) =>
    api.DELETE("/api/drivers/{name}", { params: { path: { name } } }).then(() => refresh("drivers"));
  const items = drivers.map(({ name, version, missing }) => ({
    name,
    cells: [version, missing.join(", ") || "Nothing"],
    actions: [
      administer && deletion(`the driver ${name}`, "Services that use it will not connect.", () => remove(name)),
    ],
  }));
  return (
    <Listing
      label="Drivers"
      headings={["Package", "Version", "Still needs"]}
      items={items}
      whenEmpty="No driver has been uploaded."
      add={administer && { label: "Upload a wheel", run: upload }}
    />
  );
}
