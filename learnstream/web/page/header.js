// What stands above every screen: the choice of class, who is signed in, and whether it is live.

import { chosen } from "./address.js";
import { byId, h, name, show } from "./dom.js";
import { separated } from "./parts.js";

export function showHeader({ notice, game, viewer, groups }, course) {
  byId("notice").hidden = !notice;
  show(
    byId("notice"),
    notice,
    game && [" ", h("a", { href: game, target: "_blank" }, "Play a game and join them")],
  );
  byId("viewer").hidden = byId("sign-out").hidden = !viewer;
  show(byId("viewer"), viewer && whose(viewer));

  const { group } = chosen();
  const courses = new Set([...groups.map((each) => each.course), course].filter(Boolean));
  const names = new Set(
    [...groups.filter((each) => each.course === course).map((each) => each.name), group].filter(Boolean),
  );
  fill(
    "course",
    [...courses].map((each) => [each, each]),
    course,
  );
  fill("group", [["", "All students"], ...[...names].map((each) => [each, each])], group);
}

export const clearHeader = () => showHeader({ notice: null, game: null, viewer: null, groups: [] }, "");

const whose = ({ groups }) =>
  groups.length
    ? ["Signed in as the teacher of ", separated(groups.map(name), ", ")]
    : "Signed in for every group";

function fill(id, options, value) {
  show(
    byId(id),
    options.map(([value, label]) => h("option", { value }, label)),
  );
  if (byId(id).value !== value) byId(id).value = value;
  byId(`${id}-choice`).hidden = options.length < 2 || byId("sign-in").hidden === false;
}

export function showConnection(state, text) {
  document.body.dataset.connection = state;
  show(byId("connection"), text);
}
