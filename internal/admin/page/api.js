const tokenKey = "extauthz.token";
const patience = 5000;

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;
export const keepToken = (token) => sessionStorage.setItem(tokenKey, token);

// Calls the admin API: a GET, or a POST if there is a body. Where the node answered, an error has its status.
export async function call(path, body) {
  const headers = {};
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(tokenKey)}`;
  if (body) headers["Content-Type"] = "application/json";
  let response, answer;
  try {
    response = await fetch(`api/v1/${path}`, {
      method: body ? "POST" : "GET",
      body: JSON.stringify(body),
      headers,
      cache: "no-store",
      signal: AbortSignal.timeout(patience),
    });
    answer = await response.text();
  } catch {
    throw new Error(`${location.host} does not answer`);
  }
  if (!response.ok) throw Object.assign(new Error(answer.trim() || `status ${response.status}`), { status: response.status });
  return answer ? JSON.parse(answer) : null;
}
