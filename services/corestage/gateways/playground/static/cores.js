// The map of cores: a row for each stage that runs, with a square for each CPU that any stage holds.

import { element } from "./dom.js";
import { onFailure, onStages } from "./server.js";
import { size } from "./units.js";

const list = document.querySelector("#cores ul");

onStages((all) => {
  const stages = all.filter(({ state }) => state !== "unloaded");
  const cpus = [...new Set(stages.flatMap((stage) => stage.cpus))].sort((a, b) => a - b);
  list.replaceChildren(...stages.map((stage) => row(stage, cpus)));
});

onFailure(() => list.replaceChildren(element("li", {}, element("small", {}, "Unknown until the server answers."))));

function row(stage, cpus) {
  const facts = [
    stage.kind,
    stage.state === "ready" && stage.active ? `${stage.active} active` : stage.state,
    stage.queued && `${stage.queued} queued`,
    stage.memory_bytes && size(stage.memory_bytes),
  ];
  const about = [element("strong", {}, stage.name), element("small", {}, facts.filter(Boolean).join(" · "))];
  const squares = cpus.map((cpu) => element("span", { className: stage.cpus.includes(cpu) ? "held" : "" }, cpu));
  const ariaLabel = `CPUs ${stage.cpus.join(", ") || "elsewhere"}`;
  const map = element("div", { className: "cpus", role: "img", ariaLabel }, ...squares);
  const look = [stage.active && "working", stage.background && "background"].filter(Boolean);
  return element("li", { className: look.join(" ") }, element("div", {}, ...about), map);
}
