// What a view shows when the server has no model for it.

import { button, element, icon } from "./dom.js";
import { copy } from "./status.js";
import { size } from "./units.js";

export function missingModel({ what, how, command, bytes }) {
  const status = element("p", { role: "status" });
  const cost = bytes ? ` It downloads about ${size(bytes)}.` : "";
  const copier = button({ className: "quiet" }, () => copy(command, status), icon("copy"), "Copy the command");
  return [
    element("h2", {}, `This server has no ${what}`),
    element("p", {}, how + cost),
    element("pre", {}, element("code", {}, command)),
    element("small", {}, "A model that is already downloaded can also be loaded under Models."),
    element("div", { className: "row" }, copier, status),
  ];
}
