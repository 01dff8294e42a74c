/** Building blocks for the views. Strings only ever become text nodes, so no input can be read as markup. */

export type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | undefined>;

export function nodes(children: Child): (Node | string)[] {
  if (Array.isArray(children)) return children.flatMap(nodes);
  return children ? [children] : [];
}

function fill<E extends Element>(element: E, attributes: string | Attributes, children: Child[]): E {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined && value !== "") element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** Makes an HTML element. A string in place of the attributes is its class. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: string | Attributes,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag: keyof SVGElementTagNameMap, attributes: Attributes, ...children: Child[]): SVGElement {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function button(attributes: string | Attributes, content: Child, act: () => void): HTMLButtonElement {
  const element = h("button", attributes, content);
  element.type = "button";
  element.addEventListener("click", act);
  return element;
}

/** Sets a custom property. The content security policy forbids `style` attributes, but not this. */
export function styled<E extends HTMLElement>(element: E, property: `--${string}`, value: number): E {
  element.style.setProperty(property, String(value));
  return element;
}

export function show(parent: Element, ...children: Child[]): void {
  parent.replaceChildren(...nodes(children));
}

/** Finds an element of the page's fixed markup. */
export function byId<E extends HTMLElement>(id: string, kind: new () => E): E {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no ${kind.name} called ${id}`);
  return element;
}

export function download(name: string, content: Blob): void {
  const href = URL.createObjectURL(content);
  h("a", { href, download: name }).click();
  // Some browsers start reading it only after the click has returned.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
