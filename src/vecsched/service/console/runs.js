// Runs, and one run.
import { Heading } from "./parts.js";
import { html } from "./view.js";

export const RunsPage = () => html`<${Heading} title="Runs" />`;
export const RunPage = ({ given: { name } }) => html`<${Heading} title=${`Run ${name}`} />`;
