// Tells a package in Claude Code's plugin layout from any other folder.
import { existsSync } from 'node:fs'
import { join } from 'node:path'

export const MANIFEST = '.claude-plugin/plugin.json'

const MARKS = [MANIFEST, 'skills', 'commands', 'agents', 'hooks/hooks.json', '.mcp.json', 'SKILL.md']

export const hasLayout = (folder: string): boolean => MARKS.some((mark) => existsSync(join(folder, mark)))
