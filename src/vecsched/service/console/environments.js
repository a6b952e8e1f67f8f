// Warm environments.
import { Heading } from "./parts.js";
import { html } from "./view.js";

export const EnvironmentsPage = () => html`<${Heading} title="Environments" />`;
