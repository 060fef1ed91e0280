"""A pi extension that replaces the gateway's work, for a login whose calls bypass the gateway.

It stops pi before a call that would exceed a limit, and reports that in a session entry. It delays
calls during a refresh. pi never retries a 401, so the extension marks one as temporary if the token
is replaced soon after, as when the user's own pi has refreshed it.
"""

import json
from collections.abc import Mapping

from agentrun.plugin import Limit
from agentrun.plugin.login import REFRESHING

_SOURCE = """\
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const { limits, login, refreshing, entry } = SETTINGS;
const readLogin = () => { try { return readFileSync(login, "utf8"); } catch { return ""; } };

export default function (pi) {
  const used = { max_turns: 0, max_tokens: 0, max_cost: 0 };
  let sentWith = readLogin();
  const add = (usage) => {
    used.max_tokens += usage.input + usage.output + usage.cacheRead + usage.cacheWrite;
    used.max_cost += usage.cost.total;
  };
  const reached = () => Object.keys(limits).find((name) => used[name] >= limits[name]);

  pi.on("context", async (_, context) => {
    const limit = reached();
    if (limit) {
      pi.appendEntry(entry, { limit });
      context.abort();
    }
    while (!limit && existsSync(refreshing)) await sleep(50);
    sentWith = readLogin();
  });
  pi.on("session_before_compact", () => (reached() ? { cancel: true } : undefined));
  pi.on("session_compact", ({ compactionEntry }) => {
    if (compactionEntry.usage) add(compactionEntry.usage);
  });
  pi.on("message_end", async ({ message }) => {
    if (message.role !== "assistant") return;
    add(message.usage);
    if (message.stopReason !== "error") used.max_turns += 1;
    else if (sentWith.includes("access") && /^401\\b/.test(message.errorMessage)) {
      for (let waited = 0; waited < 5000 && readLogin() === sentWith; waited += 50) await sleep(50);
      const errorMessage = "the login was refreshed meanwhile; please retry your request";
      if (readLogin() !== sentWith) return { message: { ...message, errorMessage } };
    }
  });
}
"""


def extension(limits: Mapping[Limit, float], folder: str, entry: str) -> str:
    files = {"login": f"{folder}/auth.json", "refreshing": f"{folder}/{REFRESHING}"}
    settings: dict[str, object] = {"limits": dict(limits.items()), "entry": entry, **files}
    return _SOURCE.replace("SETTINGS", json.dumps(settings))
