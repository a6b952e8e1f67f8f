// The map: a box for each value of a label, such as a rack, with a cell for each node.
//
// The map is one stop for the Tab key, and the arrow keys move within it, since it may have thousands of cells.
import { here } from "./address.js";
import { amounts, sum } from "./capacity.js";
import { html, useRef, useState } from "./view.js";
import { cores, counted, number } from "./words.js";

// With more nodes than this, a cell is too small for its name.
const MOST_NAMED = 96;
const HELD = { reservation: "reserved", nomination: "nominated" };

export const isOut = (node) => !["ready", "declared"].includes(node.state);

// A node is drawn by its GPUs or, if it has none, by its CPU.
function load(node) {
  const [field, say] = node.room.gpus ? ["gpus", String] : ["cpu_milli", cores];
  const [room, used, others] = [node.room, node.used, node.external].map((each) => each?.[field] ?? 0);
  const unit = node.room.gpus ? "GPUs" : "CPU";
  const text = node.used && room ? `${say(used)} of ${say(room)} ${unit}` : amounts({ [field]: room });
  return { room, used, others, text };
}

// Few nodes change from one answer to the next. Preact skips a cell for which it is given the same element again.
function Cell(props) {
  const [last, key] = [useRef({}).current, JSON.stringify(props)];
  if (last.key !== key) Object.assign(last, { key, element: drawn(props) });
  return last.element;
}

function drawn({ node, href, isChosen, isStop, isNamed }) {
  const { room, used, others, text } = load(node);
  const notes = [
    node.state !== "ready" && node.state,
    text,
    node.external && `others use ${amounts(node.external) || "disk"}`,
    HELD[node.held],
    node.taints && "tainted",
  ].filter(Boolean);
  const label = `${node.name}: ${notes.join(", ")}`;
  const kinds = [
    "node",
    isOut(node) && "out",
    node.state === "declared" && "declared",
    node.held && "held",
    node.taints && "tainted",
  ];
  const share = (amount) => `${room ? Math.min((100 * amount) / room, 100) : 0}%`;
  return html`<a class=${kinds.filter(Boolean).join(" ")} href=${href} data-name=${node.name} title=${label} aria-label=${label} tabindex=${isStop ? 0 : -1}
    aria-current=${isChosen ? "true" : null} style=${{ "--used": share(used), "--taken": share(used + others) }}>
    ${isNamed && html`<b>${node.name}</b><span>${isOut(node) ? node.state : text}</span>`}
  </a>`;
}

// Left and right go from node to node, up and down from box to box.
function move(event) {
  const cells = [...event.currentTarget.querySelectorAll(".node")];
  const [at, box] = [cells.indexOf(event.target), event.target.closest(".rack")];
  const target = {
    ArrowLeft: cells[at - 1],
    ArrowRight: cells[at + 1],
    ArrowUp: box.previousElementSibling?.querySelector(".node"),
    ArrowDown: box.nextElementSibling?.querySelector(".node"),
    Home: cells[0],
    End: cells.at(-1),
  }[event.key];
  if (!target || event.altKey || event.metaKey) return;
  event.preventDefault();
  target.focus();
}

function summary(nodes) {
  const [room, used] = [sum(nodes, (each) => each.room.gpus), sum(nodes, (each) => each.used?.gpus)];
  const out = nodes.filter(isOut).length;
  return html`<span class="soft">
    ${room && nodes[0].used ? `${number(used)} of ${counted(room, "GPU")}` : counted(nodes.length, "node")}
    ${out > 0 && html`<span class="error">, ${number(out)} out</span>`}
  </span>`;
}

const LEGEND = [
  ["in-use", "In use"],
  ["by-others", "Used by others"],
  ["", "Unused"],
  ["held", "Held for a waiting action"],
  ["tainted", "Tainted"],
  ["out", "Out of service"],
];

export function NodeMap({ nodes, by, chosen }) {
  const groups = new Map();
  for (const node of nodes) (groups.get(node.group) ?? groups.set(node.group, []).get(node.group)).push(node);
  const [focused, setFocused] = useState(chosen);
  const [isNamed, stop] = [nodes.length <= MOST_NAMED, nodes.find((each) => each.name === focused) ?? nodes[0]];
  const others = here({ node: null });
  const cell = (node) =>
    html`<${Cell} key=${node.name} node=${node} isNamed=${isNamed} isChosen=${node.name === chosen} isStop=${node === stop}
      href=${`${others}${others.includes("?") ? "&" : "?"}node=${encodeURIComponent(node.name)}`} />`;
  return html`
    <p class="legend soft">
      ${LEGEND.map(([kind, text]) => html`<span><i class="swatch ${kind}" />${text}</span>`)}
      <span>Arrow keys move in the map.</span>
    </p>
    <div class="racks ${isNamed ? "named" : ""}" onKeyDown=${move} onfocusin=${({ target }) => setFocused(target.dataset.name)}>
      ${[...groups].map(([value, members]) => {
        const title = value ?? `No ${by}`;
        return html`<div class="rack ${members.length > (isNamed ? 12 : 100) ? "large" : ""}" key=${`=${value}`} role="group" aria-label=${title}>
          <div class="rack-name"><b>${title}</b>${summary(members)}</div>
          <div class="cells">${members.map(cell)}</div>
        </div>`;
      })}
    </div>`;
}
