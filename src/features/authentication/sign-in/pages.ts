// Every page that a user can meet. Each says what happened, and has a way on.
import { LOGOUT_PATH } from './protocol.ts';

const STYLE = `:root{color-scheme:light dark;font:1.05rem/1.5 system-ui,sans-serif}
body{max-width:34rem;margin:12vh auto;padding:0 1.25rem;overflow-wrap:anywhere}
h1{font-size:1.6rem;line-height:1.25}
a{display:inline-block;margin-top:.5rem;padding:.5rem 1rem;border:1px solid;border-radius:.4rem;text-decoration:none}`;

/** A page loads nothing, and its address, which may hold a code, goes to nobody. */
export const PAGE_HEADERS = {
  'content-type': 'text/html; charset=utf-8',
  'content-security-policy': "default-src 'none'; style-src 'unsafe-inline'",
  'referrer-policy': 'same-origin',
};

function escaped(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

function page(title: string, text: string, link: { href: string; label: string; inNewTab?: boolean }): string {
  return `<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>${escaped(title)}</title><style>${STYLE}</style>
<h1>${escaped(title)}</h1>
<p>${escaped(text)}</p>
<a href="${escaped(link.href)}"${link.inNewTab ? ' target="_blank"' : ''}>${escaped(link.label)}</a>
`;
}

export function failedPage(cause: string, href: string): string {
  return page('Signing in did not work', cause, { href, label: 'Try again' });
}

export function signedOutPage(href: string): string {
  const text = 'Your session on this site has ended. You may still be signed in at your identity provider.';
  return page('You are signed out', text, { href, label: 'Sign in again' });
}

/** The gateway shows these by itself, also while the service is down. It fills in the words that stand in braces. */
export const GATEWAY_PAGES = {
  denied: page(
    'Access is denied',
    'You are signed in as {account}, and this application does not admit that account. Ask its owners for access, or use another account.',
    { href: LOGOUT_PATH, label: 'Sign out' },
  ),
  form_without_session: page(
    'Your form was not sent',
    'You are not signed in, or your session has ended. Sign in, then come back to this tab and reload it to send the form again.',
    { href: '{home}', label: 'Sign in, in a new tab', inNewTab: true },
  ),
  cross_origin: page(
    'The form was not sent',
    "Another site's page tried to send a form here in your name. Nothing was changed.",
    { href: '{home}', label: 'Open this site' },
  ),
  sign_in_unavailable: page(
    'Signing in is unavailable',
    'The sign-in service or your identity provider does not answer, so nobody can sign in or out just now. Wait a moment, and try again.',
    { href: '{retry}', label: 'Try again' },
  ),
};
