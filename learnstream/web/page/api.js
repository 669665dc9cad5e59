// The OpenAPI document as a page.

import { byId, h, show } from "./dom.js";

function typeOf(schema) {
  if (schema.$ref) {
    const title = schema.$ref.split("/").at(-1);
    return h("a", { href: `#${title}` }, title);
  }
  const choices = schema.anyOf ?? schema.oneOf;
  if (choices) return choices.map((choice, place) => [place ? " or " : "", typeOf(choice)]);
  if (schema.items) return ["list of ", typeOf(schema.items)];
  if (schema.additionalProperties instanceof Object) return ["map to ", typeOf(schema.additionalProperties)];
  const values = schema.enum ?? (schema.const && [schema.const]);
  return values?.map((value) => `"${value}"`).join(" or ") ?? schema.type ?? "any";
}

const field = (name, required, schema, description = "") =>
  h("tr", {},
    h("td", {}, h("code", {}, required ? name : `${name}?`)),
    h("td", {}, typeOf(schema)),
    h("td", { class: "quiet" }, description));

function route(path, method, { summary, description = "", parameters = [], requestBody, responses }) {
  const body = requestBody?.content["application/json"];
  const reply = responses[200].content?.["application/json"];
  return h("section", { class: "card" },
    h("h2", {}, summary),
    h("p", {}, h("code", {}, `${method.toUpperCase()} ${path}`)),
    h("p", {}, description),
    h("table", {},
      parameters.map((each) => field(each.name, each.required, each.schema, `In the ${each.in}. ${each.description ?? ""}`)),
      body ? field("body", true, body.schema) : null,
      reply ? field("reply", true, reply.schema) : null),
    body ? h("pre", {}, JSON.stringify(body.example)) : null);
}

function model([title, { description = "", properties = {}, required = [] }]) {
  const rows = Object.entries(properties).map(([name, schema]) =>
    field(name, required.includes(name), schema, schema.description));
  return h("section", { class: "card", id: title }, h("h2", {}, title), h("p", {}, description), h("table", {}, rows));
}

const { paths, components } = await (await fetch("openapi.json")).json();
show(byId("reference"),
  Object.entries(paths).map(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => route(path, method, operation))),
  Object.entries(components.schemas).map(model));
