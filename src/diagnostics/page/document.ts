// The page's markup and styles. They are strings so that the compiler alone brings them into the build.

export const POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

export const HTML = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>net-portico</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="page.css">
<script type="module" src="page/main.js"></script>
<header><h1>net-portico</h1><p id="overview" class="quiet"></p></header>
<div id="freshness"><span id="notice" role="alert"></span> <span id="age">No data yet</span></div>
<main>
  <div id="first">
    <section><h2>Problems</h2><div id="problems"></div></section>
    <section><h2>Busiest Services</h2><div id="traffic"></div></section>
  </div>
  <section>
    <h2>Explain a request</h2>
    <form id="explain" autocomplete="off">
      <input id="url" aria-label="URL" placeholder="https://apps.example.com/shop/cart/" required spellcheck="false">
      <textarea id="headers" aria-label="Headers" placeholder="Header: value" rows="1" spellcheck="false"></textarea>
      <input id="from" aria-label="Client address" placeholder="Client address" maxlength="64" spellcheck="false">
      <select id="listener" aria-label="Listener">
        <option value="">listener by host</option>
        <option>external</option>
        <option>private</option>
        <option value="local">cluster-local</option>
      </select>
      <button id="submit">Explain</button>
    </form>
    <div id="explanation" tabindex="-1" aria-live="polite"></div>
  </section>
  <section>
    <h2>Routes</h2>
    <div class="bar">
      <input id="search" type="search" aria-label="Search" placeholder="Search, or paste a URL" autocomplete="off">
      <label><input id="local" type="checkbox" autocomplete="off"> cluster-local too</label>
      <label><input id="unprotected" type="checkbox" autocomplete="off"> unprotected only</label>
      <span id="count" class="quiet"></span>
    </div>
    <div id="hidden"></div>
    <div id="routes"></div>
  </section>
  <section><h2>Gateways</h2><div id="gateways"></div></section>
  <section><h2>Certificates</h2><div id="certificates"></div></section>
</main>
<footer class="quiet">
  As JSON: <a href="routes">routes</a>, <a href="status">status</a>, <a href="gateways">gateways</a>, <a href="xds">xds</a>
</footer>
</html>
`;

export const STYLES = `
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #fff; --text: #1c2128; --quiet: #59636e; --line: #d9dee4;
  --link: #0a5bc4; --good: #17753a; --waiting: #8a5d00; --bad: #c2212e;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0f1216; --card: #181d23; --text: #e4e9ee; --quiet: #98a3af; --line: #303841;
    --link: #6cb0ff; --good: #52c46e; --waiting: #e0ac3c; --bad: #ff8079;
  }
}
* { box-sizing: border-box; }
html { scroll-padding-top: 5rem; }
body { max-width: 84rem; margin: 0 auto; padding: 1rem; font: 14px/1.5 system-ui, sans-serif;
  background: var(--page); color: var(--text); overflow-wrap: anywhere; }
header, form, .bar { display: flex; flex-wrap: wrap; gap: .5rem .75rem; align-items: baseline; }
form { align-items: start; }
h1 { margin: 0; font-size: 1.3rem; }
h2 { margin: 0 0 .5rem; font-size: 1rem; }
p, ul, dd { margin: 0; padding: 0; }
li { list-style: none; white-space: pre-line; }
section { margin: 0 0 .75rem; padding: .75rem 1rem; background: var(--card); border: 1px solid var(--line); border-radius: 8px; }
input, textarea, select, button { padding: .3rem .6rem; font: inherit; color: inherit; background: var(--page);
  border: 1px solid var(--line); border-radius: 6px; }
a, button { color: var(--link); cursor: pointer; }
select { padding-block: .4rem; }
#url, #search { flex: 3 1 16rem; min-width: 0; }
#from { flex: 0 1 9rem; min-width: 0; }
#headers { flex: 1 1 10rem; min-width: 0; resize: none; white-space: pre; }
.bar, #hidden p { margin-bottom: .5rem; }
#first > * > div > * + * { margin-top: .35rem; }
.quiet, dt, th { color: var(--quiet); }
.good { color: var(--good); }
.waiting { color: var(--waiting); }
.bad { color: var(--bad); }

#freshness { position: sticky; top: 0; z-index: 1; margin: .2rem 0; padding: .3rem 0; color: var(--quiet); background: var(--page); }
.old #freshness { padding-inline: 1rem; color: var(--card); background: var(--bad); border-radius: 8px; }
#notice { font-weight: 600; }
.old main { --good: var(--quiet); }
.old section { border-style: dashed; opacity: .75; }

#problems li + li { margin-top: .25rem; }
#explanation p { margin-top: .5rem; font-weight: 600; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1rem; margin: .25rem 0 0; }
dt { white-space: pre; }

table { width: 100%; border-collapse: collapse; }
th, td { padding: .15rem 1rem .15rem 0; text-align: left; vertical-align: top; }
th { font-size: 12px; white-space: nowrap; border-bottom: 1px solid var(--line); }
th:last-child, .row > :last-child { padding-right: 0; text-align: right; }
#routes .row > :last-child, .figure, .figure li { white-space: nowrap; font-variant-numeric: tabular-nums; }
.path, .branch { padding: 0; font: 13px/21px ui-monospace, monospace; vertical-align: top; text-align: left; background: none; border: 0; }
.path:hover { text-decoration: underline; }
.branch { color: inherit; font-weight: 600; }
.branch::before { content: "▸ " / ""; }
.branch[aria-expanded=true]::before { content: "▾ " / ""; }
[data-depth="1"] { --depth: 1; }
[data-depth="2"] { --depth: 2; }
[data-depth="3"] { --depth: 3; }
[data-depth="4"] { --depth: 4; }
td:first-child { padding-left: calc(var(--depth, 0) * 1rem); }

@media (width > 68rem) {
  #first { display: grid; grid-template-columns: 4fr 3fr; column-gap: .75rem; }
  [data-heading=Path] { min-width: 13rem; }
  [data-heading=Owner] { min-width: 10rem; }
  [data-heading=Policies], [data-heading="Open to"] { min-width: 8.5rem; }
}
@media (width <= 68rem) {
  main > section {
    table, tbody, tr, td { display: block; }
    thead, td:empty { display: none; }
    tr { margin-left: calc(var(--depth, 0) * .5rem); padding: .35rem 0; border-top: 1px solid var(--line); }
    td, td:first-child { padding: 0; }
    .row { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)); column-gap: 1rem; }
    .row > :first-child { grid-column: 1 / -1; font-weight: 600; }
    .row > td + td:not(:empty) { display: grid; grid-template-columns: 6.25rem 1fr; gap: .5rem; text-align: left; }
    .row > td + td::before { content: attr(data-heading); color: var(--quiet); font-size: 12px; line-height: 21px; }
  }
}
@media (width <= 40rem) {
  body { padding: .5rem; }
  section { padding: .6rem .75rem; }
  #traffic tr > :last-child { display: none; }
  dl { display: block; }
  dt { margin-top: .35rem; font-size: 12px; white-space: normal; }
}
`;
