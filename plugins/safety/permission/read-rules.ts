// Every rule in force: dsh's own config, then Claude Code's settings files.
import { join } from 'node:path'
import type { Context } from 'dsh'
import { real, within } from '../../lib/paths.ts'
import { rulesFrom } from './claude-settings.ts'
import type { Place } from './path-pattern.ts'
import { compileRule, type Rule } from './rule.ts'

const NAMES = ['.claude/settings.json', '.claude/settings.local.json']

export function placeOf(ctx: Context, cwd: string): Place {
  const workspace = real(cwd)
  const project = real(ctx.get('trust')?.project ?? workspace)
  return { workspace, project: within(project, workspace) ? project : workspace, home: ctx.kernel.dirs.home }
}

export function settingsFiles(ctx: Context): { file: string; user: boolean }[] {
  if (ctx.get('trust')?.bare) return []
  const { cwd, dirs } = ctx.kernel
  const folders = new Set([dirs.home, ctx.get('trust')?.project ?? cwd])
  return [...folders].flatMap((dir) => NAMES.map((name) => ({ file: join(dir, name), user: dir === dirs.home })))
}

export async function readRules(ctx: Context<'policy'>): Promise<Rule[]> {
  const { cwd } = ctx.kernel
  const place = placeOf(ctx, cwd)
  const rules: Rule[] = []
  // The policy has checked their examples already.
  for (const rule of ctx.policy.rules) rules.push(await compileRule({ ...rule, match: [], not_match: [] }, place))
  for (const settings of settingsFiles(ctx)) rules.push(...(await rulesFrom(ctx, settings, place)))
  return rules
}
