// Each of these modules sets up its own part of the page.

import "./chat.js";
import "./cores.js";
import "./draw.js";
import "./health.js";
import "./models.js";
import "./speak.js";
import "./tabs.js";
import "./talk.js";
import "./transcribe.js";

import { isSaving } from "./saved.js";
import { watchServer } from "./server.js";

// A file that misses its place would otherwise be opened over the page.
for (const name of ["dragover", "drop"]) {
  addEventListener(name, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}

addEventListener("beforeunload", (event) => {
  if (isSaving() || document.querySelector(".busy, .segment textarea")) event.preventDefault();
});

watchServer();
