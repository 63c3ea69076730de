import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

export default defineConfig({
  plugins: [react()],
  build: {
    outDir: "../src/headrace/server/static",
    emptyOutDir: true,
    // The first that have `light-dark()` and `Map.groupBy`.
    target: ["chrome123", "firefox121", "safari17.5"],
    // The page's policy allows no font that is written into a style sheet.
    assetsInlineLimit: 0,
    license: { fileName: "assets/licenses.txt" },
    chunkSizeWarningLimit: 2000,
    reportCompressedSize: false,
  },
});
