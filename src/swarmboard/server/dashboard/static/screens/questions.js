// What agents have asked, each with the controls that its schema calls for.
import { write } from "../api.js";
import { Json } from "../json.js";
import { may, useRead } from "../live.js";
import { Byline, count, Empty, Heading, loaded, Problem } from "../parts/basics.js";
import { done } from "../parts/dialogs.js";
import { Value } from "../parts/value.js";
import { html, useState } from "../vendor/preact.js";

const PAGE = 25;

/** `[label, answer]` for each answer that the schema allows, if it lists them. */
function choicesOf(schema) {
  if (schema.get("enum"))
    return schema.get("enum").items.map((each) => [each.string ?? each.text, each]);
  if (schema.get("type")?.string !== "boolean") return null;
  return [
    ["Yes", new Json("true")],
    ["No", new Json("false")],
  ];
}

function Answer({ question: { id, schema } }) {
  const [error, setError] = useState(null);
  const choices = choicesOf(schema);
  const isText = schema.get("type")?.string === "string";

  async function send(makeAnswer) {
    try {
      await write("answer", { id, value: makeAnswer() });
      await done("Answered. The task will run again.");
    } catch (refusal) {
      setError(refusal);
    }
  }
  const submit = (event) => {
    event.preventDefault();
    const text = new FormData(event.target).get("answer");
    if (!choices) send(() => (isText ? text : Json.typed(text)));
  };
  // By the second half of a double click, the next question may have moved under the pointer.
  const choose = (answer) => (event) => event.detail > 1 || send(() => answer);
  const choice = ([label, answer]) =>
    html`<button type="button" data-row onClick=${choose(answer)}>${label}</button>`;

  return html`<form class="form" onSubmit=${submit}>
    ${
      !choices &&
      html`<label>
      ${isText ? "Your answer" : "Your answer, as JSON"}
      <textarea name="answer" rows="2" spellcheck=${isText} />
    </label>`
    }
    ${
      !choices && !isText &&
      html`<details><summary>Schema</summary><${Value} json=${schema} /></details>`
    }
    <${Problem} error=${error} />
    <div class="actions">
      ${choices?.map(choice) ?? html`<button class="primary">Answer</button>`}
    </div>
  </form>`;
}

export const Question = ({ question }) =>
  html`<section class="card question" aria-label=${question.question}>
    <header>
      <h2>${question.question}</h2>
      <${Byline} agent=${question.agent} task=${question.task} time=${question.time} />
    </header>
    ${question.details.type !== "null" && html`<${Value} json=${question.details} />`}
    ${may("write") && html`<${Answer} question=${question} />`}
  </section>`;

export function Questions() {
  const [length, setLength] = useState(PAGE);
  const empty = html`<div class="card">
    <${Empty} icon="questions" title="No open questions" code='step.ask("Apply this migration?")'>
      When an agent asks for a decision, you can answer it here.
    <//>
  </div>`;
  const draw = (questions) => html`
    ${questions.slice(0, length).map((each) => html`<${Question} key=${each.id} question=${each} />`)}
    ${
      questions.length > length &&
      html`<button onClick=${() => setLength(length + PAGE)}>
        Show more of ${count(questions.length)}
      </button>`
    }
  `;
  return html`
    <${Heading} title="Questions" about="Each task waits for its answer, and holds no worker." />
    ${loaded(useRead("v1/questions"), (questions) => (questions.length ? draw(questions) : empty))}
  `;
}
