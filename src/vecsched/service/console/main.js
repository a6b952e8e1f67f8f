// The shell: signing in, the navigation, and the state of the connection.
import { ActionPage } from "./action.js";
import { ActionsPage } from "./actions.js";
import { address } from "./address.js";
import { call, line, token, useRepeated } from "./api.js";
import { AuditPage } from "./audit.js";
import { EnvironmentsPage } from "./environments.js";
import { FleetPage } from "./fleet.js";
import { NodesPage } from "./nodes.js";
import { Heading, Problem } from "./parts.js";
import { NewQueuePage, QueuePage } from "./queue.js";
import { QueuesPage } from "./queues.js";
import { RunPage, RunsPage } from "./runs.js";
import { ShardsPage } from "./shards.js";
import { TenantsPage } from "./tenants.js";
import { UsagePage } from "./usage.js";
import { html, render, useEffect, useState } from "./view.js";
import { sentence } from "./words.js";

const PAGES = new Map([
  ["fleet", [FleetPage, "fleet"]],
  ["nodes", [NodesPage, "nodes"]],
  ["environments", [EnvironmentsPage, "environments"]],
  ["queues", [QueuesPage, "queues"]],
  ["queue", [QueuePage, "queues"]],
  ["new-queue", [NewQueuePage, "queues"]],
  ["actions", [ActionsPage, "actions"]],
  ["action", [ActionPage, "actions"]],
  ["runs", [RunsPage, "runs"]],
  ["run", [RunPage, "runs"]],
  ["tenants", [TenantsPage, "tenants"]],
  ["usage", [UsagePage, "usage"]],
  ["audit", [AuditPage, "audit"]],
  ["shards", [ShardsPage, "shards"]],
]);

// Each tab's name, and which tokens are offered it.
const TABS = [
  ["fleet"],
  ["nodes"],
  ["queues"],
  ["actions"],
  ["runs"],
  ["environments"],
  ["tenants"],
  ["usage"],
  ["audit", (me) => me.role === "admin"],
  ["shards", (me) => me.shards],
];

function place() {
  const { page, given } = address();
  return { page: PAGES.has(page) ? page : "fleet", given };
}

// The demo's link carries its token, in the part of an address that is sent to no server.
function takeToken() {
  if (!location.hash.startsWith("#token=")) return false;
  token.set(location.hash.slice("#token=".length));
  history.replaceState(null, "", "#/fleet");
  return true;
}

// A browser takes these out of a path, however they are written.
const Unreachable = ({ given }) => html`
  <${Heading} title="Not found" />
  <${Problem} error=${{ message: `a browser cannot ask for the name "${given.name ?? given.cluster ?? ""}". Use the vecsched command.` }} />`;

function SignIn({ error, onToken }) {
  function submit(event) {
    event.preventDefault();
    onToken(event.target.elements.token.value.trim());
  }
  return html`<form class="card sign-in" onSubmit=${submit}>
    <${Heading} title="Sign in" />
    <label>Token <input name="token" type="password" autocomplete="off" required /></label>
    <${Problem} error=${error} />
    <button class="primary">Sign in</button>
    <p class="soft">
      The first token is in <code>admin.token</code>, in the server's state folder. For one that only reads:${" "}
      <code>vecsched create token NAME --role read</code>. It is kept until this tab closes.
    </p>
  </form>`;
}

function Navigation({ me, section, onSignOut }) {
  const tabs = TABS.filter(([, isOffered]) => !isOffered || isOffered(me)).map(
    ([name]) => html`<a href="#/${name}" aria-current=${name === section ? "page" : null}>${sentence(name)}</a>`,
  );
  const who = [me.name, me.role !== me.name && me.role, me.tenant].filter(Boolean).join(" · ");
  return html`
    <nav aria-label="Main">${tabs}</nav>
    <span class="who soft" title=${who}>${who}</span>
    <button onClick=${onSignOut}>Sign out</button>`;
}

function Lost({ message, at }) {
  const age = at ? `is as of ${new Date(at).toLocaleTimeString()}, and keeps trying` : "keeps trying";
  return html`<p class="banner bad" role="alert">Connection lost. ${sentence(message)} This page ${age}.</p>`;
}

function Console() {
  const [{ page, given }, setPlace] = useState(place);
  const [secret, setSecret] = useState(token.get);
  const [me, setMe] = useState(null);
  const [refusal, setRefusal] = useState(null);
  const [lost, setLost] = useState(null);

  function signIn(secret, message) {
    // A header takes nothing else.
    if (secret && !/^[!-~]+$/.test(secret)) return signIn(null, "that is not a token. Paste it alone, and whole.");
    token.set(secret);
    setSecret(secret);
    setMe(null);
    setRefusal(message && { message });
  }

  line.onRefused = (message) => signIn(null, message);
  line.onState = setLost;
  useEffect(() => {
    addEventListener("hashchange", () => {
      if (takeToken()) signIn(token.get());
      setPlace(place());
    });
  }, []);
  // A new filter or order leaves the page where it is scrolled to.
  useEffect(() => void scrollTo(0, 0), [page, given.name]);
  useRepeated(
    async (isWanted) => {
      if (!secret || (me && !lost)) return;
      try {
        const found = await call("GET", "me");
        if (isWanted()) setMe(found);
      } catch (error) {
        if (error.status === 403) signIn(null, error.message);
      }
    },
    [secret, Boolean(me), Boolean(lost)],
  );

  const [wanted, section] = PAGES.get(page);
  const isDots = /^\.{1,2}$/.test(page === "nodes" ? given.cluster : given.name);
  const Page = isDots || (["queue", "action", "run"].includes(page) && !given.name) ? Unreachable : wanted;
  return html`
    <header>
      <span class="brand"><img src="console/icon.svg" alt="" />vecsched</span>
      ${me && html`<${Navigation} me=${me} section=${section} onSignOut=${() => signIn(null)} />`}
    </header>
    ${me?.synthetic && html`<p class="banner">A demo: this fleet and its jobs are synthetic. Nothing runs.</p>`}
    ${me && given.shard && html`<p class="banner">Shard ${given.shard}</p>`}
    ${lost && html`<${Lost} ...${lost} />`}
    <main class=${lost ? "stale" : ""}>
      ${
        me
          ? html`<${Page} key=${`${page} ${given.shard} ${given.name}`} me=${me} given=${given} />`
          : !secret && html`<${SignIn} error=${refusal} onToken=${signIn} />`
      }
    </main>`;
}

takeToken();
render(html`<${Console} />`, document.getElementById("root"));
