// The shell: signing in, the navigation, and the state of the connection.
import { ActionPage } from "./action.js";
import { ActionsPage } from "./actions.js";
import { call, line, token, useRepeated } from "./api.js";
import { EnvironmentsPage } from "./environments.js";
import { FleetPage } from "./fleet.js";
import { NodesPage } from "./nodes.js";
import { Heading, Problem } from "./parts.js";
import { NewQueuePage, QueuePage } from "./queue.js";
import { QueuesPage } from "./queues.js";
import { RunPage, RunsPage } from "./runs.js";
import { TenantsPage } from "./tenants.js";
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
]);

function place() {
  const [page, search] = location.hash.slice(2).split("?");
  return { page: PAGES.has(page) ? page : "fleet", given: Object.fromEntries(new URLSearchParams(search)) };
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
  <${Problem} error=${{ message: `a browser cannot ask for the name "${given.name ?? ""}". Use the vecsched command.` }} />`;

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
      The first is in <code>admin.token</code>, in the server's state folder. For one that only reads:${" "}
      <code>vecsched create token NAME --role read</code>. It is kept until this tab closes.
    </p>
  </form>`;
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
  line.onState = (message) => setLost((before) => message && { message, at: before?.at ?? new Date() });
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
  const Page = ["queue", "action", "run"].includes(page) && /^\.{0,2}$/.test(given.name ?? "") ? Unreachable : wanted;
  const tab = (name) =>
    html`<a href="#/${name}" aria-current=${name === section ? "page" : null}>${sentence(name)}</a>`;
  return html`
    <header>
      <span class="brand"><img src="console/icon.svg" alt="" />vecsched</span>
      ${me &&
      html`<nav aria-label="Main">${["fleet", "nodes", "queues", "actions", "runs", "environments", "tenants"].map(tab)}</nav>
        <span class="who soft">${me.name}${me.role !== me.name && ` · ${me.role}`}${me.tenant && ` · ${me.tenant}`}</span>
        <button onClick=${() => signIn(null)}>Sign out</button>`}
    </header>
    ${me?.synthetic && html`<p class="banner">A demo: this fleet and its jobs are synthetic. Nothing runs.</p>`}
    ${me && given.shard && html`<p class="banner">Shard ${given.shard}</p>`}
    ${lost &&
    html`<p class="banner bad" role="alert">
      Connection lost. ${sentence(lost.message)} This page is as of ${lost.at.toLocaleTimeString()}, and keeps trying.
    </p>`}
    <main class=${lost ? "stale" : ""}>
      ${me
        ? html`<${Page} key=${`${page} ${given.shard} ${given.name}`} me=${me} given=${given} />`
        : !secret && html`<${SignIn} error=${refusal} onToken=${signIn} />`}
    </main>`;
}

takeToken();
render(html`<${Console} />`, document.getElementById("root"));
