// The OpenAPI document as a page.

import { byId, h, show } from "./dom.js";

function typeOf(schema = {}) {
  if (schema.$ref) {
    const title = schema.$ref.split("/").pop();
    return h("a", { href: `#${title}` }, title);
  }
  const choices = schema.anyOf ?? schema.oneOf;
  if (choices) return choices.map((choice, place) => [place ? " or " : "", typeOf(choice)]);
  if (schema.prefixItems) return ["[", schema.prefixItems.map((part, place) => [place ? ", " : "", typeOf(part)]), "]"];
  if (schema.items) return ["list of ", typeOf(schema.items)];
  if (schema.additionalProperties instanceof Object) return ["map to ", typeOf(schema.additionalProperties)];
  const values = schema.enum ?? (schema.const && [schema.const]);
  return values?.map((value) => `"${value}"`).join(" or ") ?? schema.type ?? "any";
}

// The little Markdown that descriptions use: `code`, lists, fenced blocks and headings.
const inline = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", {}, part) : part));

function blocks(text) {
  return text.split("```").map((part, place) => {
    if (place % 2) return h("pre", {}, part.trim());
    return part.split("\n\n").map((block) => block.trim()).filter(Boolean).map((block) =>
      block.startsWith("- ")
        ? h("ul", {}, block.slice(2).split("\n- ").map((item) => h("li", {}, inline(item))))
        : h("p", {}, inline(block)));
  });
}

function topic(text) {
  const [, title, body] = text.match(/(.*?)\n(.*)/s);
  return h("section", { class: "card" }, h("h2", {}, title), blocks(body));
}

const field = (name, required, schema, description = "") =>
  h("tr", {},
    h("td", {}, h("code", {}, required ? name : `${name}?`)),
    h("td", {}, typeOf(schema), !required && (schema?.default ?? null) !== null && `, by default ${JSON.stringify(schema.default)}`),
    h("td", { class: "quiet" }, inline(description)));

function route(path, method, { summary, description = "", parameters = [], requestBody, responses }) {
  const body = requestBody?.content["application/json"];
  const reply = responses[200]?.content?.["application/json"];
  const errors = Object.keys(responses).filter((status) => status >= 400);
  return h("section", { class: "card" },
    h("h2", {}, summary),
    h("p", {}, h("code", {}, `${method.toUpperCase()} ${path}`)),
    blocks(description),
    h("table", {},
      parameters.map((each) => field(each.name, each.required, each.schema, `In the ${each.in}. ${each.description ?? ""}`)),
      body ? field("body", true, body.schema) : null,
      reply ? field("reply", true, reply.schema) : null),
    body?.example ? h("pre", {}, JSON.stringify(body.example)) : null,
    errors.length ? h("p", { class: "quiet" }, `Errors: ${errors.join(", ")}.`) : null);
}

function model([title, { description = "", properties = {}, required = [] }]) {
  const rows = Object.entries(properties).map(([name, schema]) =>
    field(name, required.includes(name), schema, schema.description));
  return h("section", { class: "card", id: title }, h("h2", {}, title), blocks(description), h("table", {}, rows));
}

const { info, paths, components } = await (await fetch("openapi.json")).json();
show(byId("reference"),
  info.description.split(/^## /m).filter(Boolean).map(topic),
  Object.entries(paths).map(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => route(path, method, operation))),
  Object.entries(components.schemas).map(model));
