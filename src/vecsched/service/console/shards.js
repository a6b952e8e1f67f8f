// The shards behind a gateway: whether each has a leader, and what each of its servers is doing.
import { useLive } from "./api.js";
import { Badge, Card, Empty, Facts, Heading, Loaded, Table, to } from "./parts.js";
import { html } from "./view.js";
import { duration, number, sentence } from "./words.js";

const stateOf = ({ role }) => (role === "leader" ? "healthy" : role);

function warningOf({ role, writable }) {
  if (role === "down") return "No leader answers. Its queues take no new work, and other pages leave them out.";
  if (role === "loading") return "Its leader is loading the database, and answers once it has.";
  return !writable && "Its disk is full, so it refuses changes until there is room.";
}

function noteOn({ role, leads, lag, problem }) {
  if (role === "down") return sentence(problem);
  if (role === "standby") return lag == null ? "It is loading the database." : `${duration(lag)} behind the leader`;
  return leads ? null : "It says that it leads, but a server with a later epoch does.";
}

const SERVER = [
  ["Server", (server) => html`<code>${server.url}</code>`],
  ["Role", (server) => html`<${Badge} state=${server.role} />`],
  ["Note", noteOn, "wide"],
];

function Shard({ shard }) {
  const { name, epoch, servers } = shard;
  const warning = warningOf(shard);
  const facts = [
    ["Leader", servers && (servers.find((each) => each.leads)?.url ?? "none")],
    [
      "Epoch",
      epoch != null && html`<span title="It rises each time that a server takes the lead">${number(epoch)}</span>`,
    ],
    ["Standbys", servers && number(servers.filter((each) => each.role === "standby").length)],
  ];
  const links = ["fleet", "queues", "actions"].map((page) => html`<a href=${to(page, null, name)}>Its ${page}</a>`);
  return html`<${Card} title=${`Shard ${name}`} aside=${html`<${Badge} state=${stateOf(shard)} />`}>
    ${warning && html`<p class="notice bad">${warning}</p>`}
    <${Facts} facts=${facts} />
    ${servers && html`<${Table} columns=${SERVER} rows=${servers} id=${(each) => each.url} />`}
    ${shard.role === "leader" && html`<div class="row">${links}</div>`}
  <//>`;
}

export function ShardsPage({ me }) {
  const live = useLive(me.shards ? "shards" : null);
  const cards = ({ items }) => items.map((each) => html`<${Shard} key=${each.name} shard=${each} />`);
  return html`
    <${Heading} title="Shards" />
    ${me.shards ? html`<${Loaded} live=${live}>${cards}<//>` : html`<${Empty}>This is one server, not a gateway, so it has no shards.<//>`}`;
}
