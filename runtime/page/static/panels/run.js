// Restart, and the list of modules.
import { ask } from "../api.js";
import { byId, element, figure, rebuild, setText } from "../shared.js";

// `ready()` waits for what must come first, such as a parameter on its way.
export function offerRestart(ready, onDone) {
  byId("restart").addEventListener("click", async () => {
    await ready();
    const { error = "" } = await ask("restart", { new_seed: byId("new-seed").checked });
    Object.assign(byId("no-restart"), { textContent: error, hidden: !error });
    onDone();
  });
}

export function showRun({ seed = "", starting = [], modules, suspended, refused }) {
  setText(byId("seed"), seed);
  byId("starting").hidden = !starting.length;
  const faults = new Map([
    ...Object.entries(suspended).map(([name, { reason }]) => [name, ["suspended", reason]]),
    ...Object.entries(refused).map(([name, reason]) => [name, ["refused", reason]]),
  ]);
  rebuild(byId("modules"), [modules, ...faults], () => [...new Set([...modules, ...faults.keys()])].flatMap((name) => {
    const [fault, reason] = faults.get(name) ?? [];
    const state = modules.includes(name) ? `running${fault ? `; its last version ${fault}` : ""}` : fault;
    return [element("span", "", name), figure(state, "dim"), ...(fault ? [element("p", "note fault", reason)] : [])];
  }));
}
