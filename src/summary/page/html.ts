/** Markup that is safe to put in a page. Only `html` creates it, so data such as a column name is always escaped. */
class Markup {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

export type { Markup };

export type HtmlContent = Markup | string | number | false | undefined | readonly HtmlContent[];

/** A template whose values are escaped, unless they are markup themselves. False and undefined leave nothing. */
export function html(parts: TemplateStringsArray, ...values: HtmlContent[]): Markup {
  return new Markup(parts.reduce((text, part, index) => text + render(values[index - 1]) + part));
}

function render(content: HtmlContent): string {
  if (content instanceof Markup) return content.text;
  if (Array.isArray(content)) return content.map(render).join('');
  if (content === false || content === undefined) return '';
  return String(content).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function card(title: string, body: HtmlContent, remark?: string): Markup {
  const id = title.toLowerCase().replaceAll(' ', '-');
  return html`<section class="card" id="${id}"><h2>${title} ${remark && html`<small>${remark}</small>`}</h2>${body}</section>`;
}
