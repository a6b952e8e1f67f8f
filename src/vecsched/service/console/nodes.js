// The nodes by rack.
import { Heading } from "./parts.js";
import { html } from "./view.js";

export const NodesPage = () => html`<${Heading} title="Nodes" />`;
