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
<header><h1>net-portico</h1><p id="overview" role="status">Loading…</p></header>
<main>
  <section aria-label="Problems"><h2>Problems</h2><div id="problems"></div></section>
  <section aria-label="Explain">
    <h2>Explain a request</h2>
    <form id="explain">
      <input name="url" aria-label="URL" placeholder="https://apps.example.com/shop/cart/" required spellcheck="false">
      <input name="header" aria-label="Header" placeholder="Header: value" spellcheck="false">
      <button>Explain</button>
    </form>
    <div id="explanation" aria-live="polite"></div>
  </section>
  <section aria-label="Routes">
    <h2>Routes</h2>
    <div class="bar">
      <input id="search" type="search" aria-label="Search" placeholder="Search hosts, paths, KIngresses and backends">
      <label><input id="local" type="checkbox"> cluster-local too</label>
      <span id="count" class="quiet"></span>
    </div>
    <div id="routes"></div>
  </section>
  <section aria-label="Gateways"><h2>Gateways</h2><div id="gateways"></div></section>
  <section aria-label="Certificates"><h2>Certificates</h2><div id="certificates"></div></section>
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
body { max-width: 72rem; margin: 0 auto; padding: 1rem; font: 14px/1.5 system-ui, sans-serif;
  background: var(--page); color: var(--text); overflow-wrap: anywhere; }
header, form, .bar { display: flex; flex-wrap: wrap; gap: .5rem .75rem; align-items: baseline; }
h1 { margin: 0; font-size: 1.3rem; }
h2 { margin: 0 0 .5rem; font-size: 1rem; }
p, ul, dd { margin: 0; padding: 0; }
li { list-style: none; white-space: pre-line; }
section { margin: .75rem 0; padding: .75rem 1rem; background: var(--card); border: 1px solid var(--line); border-radius: 8px; }
a, button { color: var(--link); }
input, button { padding: .3rem .6rem; font: inherit; background: var(--page); border: 1px solid var(--line); border-radius: 6px; }
input[name=url], #search { flex: 1 1 18rem; }
button, summary { cursor: pointer; }
.bar { margin-bottom: .5rem; }
.quiet, dt, #overview { color: var(--quiet); }
.good { color: var(--good); }
.waiting { color: var(--waiting); }
.bad, #overview.bad { color: var(--bad); }
summary, .path { font-family: ui-monospace, monospace; font-size: 13px; }
summary { padding: .15rem 0; }
details > div { margin-left: .3rem; padding-left: 1rem; border-left: 1px solid var(--line); }
.row { display: grid; grid-template-columns: minmax(0, 1fr) 12rem 24rem 5.5rem; gap: 0 .75rem; padding: .15rem 0; }
.row > :last-child { text-align: right; }
.path { padding: 0; border: 0; background: none; text-align: left; align-self: start; }
.path:hover { text-decoration: underline; }
#explanation p { margin-top: .5rem; font-weight: 600; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1rem; margin: .25rem 0 0; }
@media (max-width: 60rem) { .row { grid-template-columns: 1fr 1fr; } }
`;
