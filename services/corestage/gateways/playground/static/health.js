// The server's state in the header, and the form that asks for its key.

import { partsOf } from "./dom.js";
import { getKey, setKey } from "./key.js";
import { onFailure, onStages } from "./server.js";
import { complain, problem, say } from "./status.js";

const TROUBLE = { restarting: "Restarting", unreachable: "Not ready", starting: "Starting" };

const { health, outage } = partsOf(document.querySelector("header"));
const unlock = document.getElementById("unlock");
const { key, status } = partsOf(unlock);
let rejected = ""; // the key that the server was last said to refuse

onStages((stages) => {
  const troubled = stages.find(({ state }) => state in TROUBLE);
  report(troubled ? TROUBLE[troubled.state] : "Ready");
  say(outage, troubled ? `The stage ${troubled.name} is ${troubled.state}. Its work has to wait.` : "");
  unlock.hidden = true;
  rejected = "";
});

onFailure((error) => {
  if (error.status !== 401) {
    report("No answer");
    complain(outage, error);
    return;
  }
  report("Locked");
  say(outage, "");
  unlock.hidden = false;
  if (error.key && error.key === getKey() && error.key !== rejected) {
    rejected = error.key;
    complain(status, problem("The server does not accept that key.", "Check it, and enter it again."));
  }
});

unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  try {
    setKey(key.value);
    rejected = "";
    say(status, "");
    unlock.reset();
  } catch (error) {
    complain(status, error);
  }
});

function report(state) {
  say(health, state);
  health.classList.toggle("ready", state === "Ready");
}
