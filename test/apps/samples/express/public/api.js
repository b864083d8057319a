export async function double(number) {
  const headers = { 'content-type': 'application/json' };
  const response = await fetch('/api/double', { method: 'POST', headers, body: JSON.stringify({ number }) });
  return response.json();
}
