"""A dsh plugin that adds what the headless profile has no option for. dsh is set to require it.

The source is a string here, since an adapter may not read files.
"""

SOURCE = r"""
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";

export const name = "agentrun";
export const inject = ["systemPrompt", "attachments"];

export function apply(ctx, { home, systemPrompt, images }) {
  loadLockAddonAlone(home);
  if (systemPrompt) {
    // The profile's own setting for this would read {{name}} as a variable.
    ctx.systemPrompt.section({ name, order: 20000, text: systemPrompt, interpolate: false });
  }
  if (images.length) attach(ctx, images);

  // Subagents work in the background, and the stream would be silent about them.
  const report = (event) => process.stdout.write(`${JSON.stringify(event)}\n`);
  ctx.on("subagent/start", ({ runId, provider }) =>
    report({ type: "agentrun_subagent_start", id: runId, kind: provider }),
  );
  ctx.on("subagent/end", ({ runId, stopReason }) =>
    report({ type: "agentrun_subagent_end", id: runId, reason: stopReason }),
  );
  ctx.provide(name, {});
}

function attach(ctx, images) {
  ctx.on("agent/pre-step", async (_, next) => {
    const step = await next();
    const prompt = step.messages?.find((message) => message.source.kind === "user");
    if (!prompt || !images.length) return step;
    const files = images.splice(0).map(({ path, mediaType }) => ({
      data: readFileSync(path),
      mediaType,
    }));
    const saved = await ctx.attachments.saveImages(files);
    const blocks = saved.map((attachment) => ({ type: "image", attachment }));
    const content = [...blocks, ...prompt.content];
    const messages = step.messages.map((each) => (each === prompt ? { ...each, content } : each));
    return { ...step, messages };
  });
}

// To load an addon, the bundle first unpacks the addon's whole npm scope into HOME. For the one
// that locks sessions, that is all of dsh. It needs nothing beside it, so a copy will do.
function loadLockAddonAlone(home) {
  const dlopen = process.dlopen;
  process.dlopen = function (module, path, ...flags) {
    if (path.includes("/@deepseek-ai/node-addon-system-")) {
      const copy = join(mkdtempSync(join(home, "addon-")), basename(path));
      writeFileSync(copy, readFileSync(path));
      path = copy;
    }
    return dlopen.call(this, module, path, ...flags);
  };
}
"""
