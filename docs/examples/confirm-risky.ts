// Asks before a risky command, even where a rule allows it. With nobody to ask, the command is refused.
// It guards against accidents: it does not see what a script runs. The sandbox is what confines a command.
import { basename } from 'node:path'
import { definePlugin } from 'dsh'

const RISKS: [pattern: RegExp, risk: string][] = [
  [/^rm (.* )?(-[a-zA-Z]*[rR]|--recursive)/, 'deletes whole folders'],
  [/^git (.* )?(reset (.* )?--hard|clean (.* )?(-[a-z]*f|--force))/, 'discards uncommitted work'],
  [/^(psql|mysql|sqlite3) .*\b(drop|truncate)\b/is, 'deletes data'],
]

export default definePlugin({
  name: 'confirm-risky',
  inject: ['policy'],
  apply(ctx) {
    ctx.on('tools/pre-execute', async ({ agent, tool, args }, next) => {
      const verdict = await next()
      const line = tool.access?.(args).command
      if (verdict.kind !== 'allow' || !line) return verdict
      // The line is parsed, so `cd a && rm -r b` matches and `echo rm -r` does not.
      for (const { words } of await ctx.policy.commandsIn(line, agent.cwd)) {
        const command = [basename(words[0] ?? ''), ...words.slice(1)].join(' ')
        const found = RISKS.find(([pattern]) => pattern.test(command))
        if (found) return { ...verdict, kind: 'ask', reason: `this command ${found[1]}` }
      }
      return verdict
    })
  },
})
