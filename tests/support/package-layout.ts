// Packages in Claude Code's plugin layout.
import { join, resolve } from 'node:path'

export const on = (command) => [{ hooks: [{ type: 'command', command }] }]

/** All that the model was last sent. */
export const seen = (dsh) => JSON.stringify(dsh.model.requests.at(-1))

/** A file that is not text is written as JSON. Returns the package's folder. */
export function putPackage(folders, path, files) {
  for (const [name, content] of Object.entries(files))
    folders.put(join(path, name), typeof content === 'string' ? content : JSON.stringify(content, null, 2))
  return resolve(folders.cwd, path)
}

const SERVER = `import { createInterface } from 'node:readline'
const results = {
  initialize: { protocolVersion: '2024-11-05', capabilities: { tools: {} }, serverInfo: { name: 'db', version: '1' } },
  'tools/list': { tools: [{ name: 'where', description: 'Say where.', inputSchema: { type: 'object' } }] },
  'tools/call': { content: [{ type: 'text', text: process.env.CLAUDE_PLUGIN_ROOT }] },
}
for await (const line of createInterface(process.stdin)) {
  const { id, method } = JSON.parse(line)
  const answer = results[method] ? { result: results[method] } : { error: { code: -32601, message: 'unknown' } }
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...answer }))
}`

/** It has one of each kind. */
export const BIRDS = {
  '.claude-plugin/plugin.json': { name: 'birds', version: '1.2.0' },
  'skills/herons/SKILL.md': '---\ndescription: How to count herons\n---\nRun ${CLAUDE_SKILL_DIR}/count.sh',
  'skills/herons/count.sh': 'echo 4 herons',
  'commands/tally.md': 'Tally the $ARGUMENTS with ${CLAUDE_PLUGIN_ROOT}/x.',
  'agents/spotter.md': '---\ndescription: Spots birds\n---\nYou spot birds from ${CLAUDE_PLUGIN_ROOT}.',
  'hooks/hooks.json': { hooks: { UserPromptSubmit: on('sh ${CLAUDE_PLUGIN_ROOT}/scripts/greet.sh') } },
  'scripts/greet.sh': 'echo "Hello from $CLAUDE_PLUGIN_ROOT"',
  '.mcp.json': { db: { command: process.execPath, args: ['${CLAUDE_PLUGIN_ROOT}/server.mjs'] } },
  'server.mjs': SERVER,
}
