import { element } from "./panel.js";

/** A row for each stage, with a square for each CPU that any stage holds. */
export function showCores(stages) {
  const cpus = [...new Set(stages.flatMap((stage) => stage.cpus))].sort((a, b) => a - b);
  document.querySelector("#cores ul").replaceChildren(...stages.map((stage) => row(stage, cpus)));
}

function row(stage, cpus) {
  const facts = [
    stage.kind,
    stage.state === "ready" && stage.active ? `${stage.active} active` : stage.state,
    stage.queued && `${stage.queued} queued`,
    stage.memory_bytes && `${Math.round(stage.memory_bytes / 1e6)} MB`,
  ];
  const about = [element("strong", "", stage.name), element("small", "", facts.filter(Boolean).join(" · "))];
  const squares = cpus.map((cpu) => element("span", stage.cpus.includes(cpu) ? "held" : "", cpu));
  const map = element("div", "cpus", ...squares);
  Object.assign(map, { role: "img", ariaLabel: `CPUs ${stage.cpus.join(", ") || "elsewhere"}` });
  const look = [stage.active && "working", stage.background && "background"].filter(Boolean);
  return element("li", look.join(" "), element("div", "", ...about), map);
}
