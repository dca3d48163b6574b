// Tells a package in Claude Code's plugin layout from any other folder.
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { textAt } from '../../lib/files.ts'
import { fieldsOf, listOf, parseJson } from '../../lib/json.ts'

export const MANIFEST = '.claude-plugin/plugin.json'

const MARKS = [MANIFEST, 'skills', 'commands', 'agents', 'hooks/hooks.json', '.mcp.json', 'SKILL.md']

export const hasLayout = (folder: string): boolean => MARKS.some((mark) => existsSync(join(folder, mark)))

/** Whether a package's entry file is a plugin. Beside skills and hooks, it is as likely to be an MCP server. */
export const isPluginEntry = (folder: string, entry: string, importsDsh: (folder: string) => boolean): boolean =>
  listOf(fieldsOf(parseJson(textAt(join(folder, 'package.json')))).keywords).includes('dsh-plugin') ||
  /\bapply\b[^(\n]{0,20}\(\s*(ctx|context)\b/.test(textAt(entry)) ||
  importsDsh(folder)
