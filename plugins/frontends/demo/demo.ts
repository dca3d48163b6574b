import { mkdtempSync, realpathSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { definePlugin } from 'dsh'
import { fixBug } from './fix-bug.ts'
import { writeTool } from './write-tool.ts'

/** `dsh demo`: a real run on a scratch project, with a scripted model. */
export default definePlugin({
  name: 'demo',
  inject: ['control'],
  apply(ctx) {
    const { control } = ctx
    const say = (...lines: string[]): void => void process.stdout.write(`${lines.join('\n')}\n`)

    ctx.on('control/main', async ({ command, flags }) => {
      if (command !== 'demo') return
      const scenario = flags.preset === 'creator' ? writeTool : fixBug
      const cwd = realpathSync(mkdtempSync(join(ctx.kernel.env.TMPDIR || tmpdir(), 'dsh-demo-')))
      for (const [name, text] of Object.entries(scenario.files)) writeFileSync(join(cwd, name), text)
      say(`The model in this demo is scripted. ${scenario.real} are real.`)
      say(`Project: ${cwd}`, '', `> ${scenario.task}`, '')

      const began = performance.now()
      const { id } = await control.open({ cwd, settings: { preset: flags.preset as string | undefined } })
      await control.send(id, scenario.task)
      const { status, text, reason, steps, usage } = (await control.whenIdle(id))!
      await control.close(id)
      const seconds = ((performance.now() - began) / 1000).toFixed(1)

      const verdict = scenario.verdict(cwd, (await control.read(id)).events)
      say(
        '',
        status === 'completed' ? text : `The turn ended as ${status}: ${reason}`,
        '',
        verdict.text,
        `${steps} steps, about ${usage.input + usage.output} tokens (estimated), ${seconds} s, cost $${usage.costUsd.toFixed(2)} (scripted model).`,
        `Read the log:             dsh sessions show ${id}`,
        `Resume with a real model: dsh -p --resume ${id} "${scenario.followup}"`,
      )
      return { exit: status === 'completed' && verdict.good ? 0 : 1 }
    })
  },
})
