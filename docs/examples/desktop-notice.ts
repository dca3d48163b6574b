// A desktop notice when a turn ends or waits for you. The model's words are one argument, and never meet a shell.
import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { definePlugin, Schema } from 'dsh'

const mac = process.platform === 'darwin'
const SCRIPT = 'on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run'

export default definePlugin({
  name: 'desktop-notice',
  // It runs on the host. A bare name could be found in a folder on PATH that the agent can write to.
  Config: Schema.object({ program: Schema.string().default(mac ? '/usr/bin/osascript' : '/usr/bin/notify-send') }),
  apply(ctx, { program }) {
    ctx.on('agent/turn-pausing', async ({ session, replaying }, status) => {
      if (replaying || session.header.parent || status === 'interrupted') return
      const last = session.state.messages.at(-1)
      const blocks = last?.role === 'assistant' ? last.content : []
      const said = blocks.map((block) => (block.type === 'text' ? block.text : '')).join('')
      const text = said.replaceAll(/\p{Cc}+/gu, ' ').slice(0, 200)
      const title = `dsh: ${status === 'suspended' ? 'waiting for you' : status}`
      // notify-send reads backslash escapes, and the desktop then reads markup.
      const plain = text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('\\', '\\\\')
      const args = mac ? ['-e', SCRIPT, title, text] : ['--', title, plain]
      // An error here would end the turn in that error.
      await promisify(execFile)(program, args, { timeout: 3000 }).catch((error: NodeJS.ErrnoException) =>
        ctx.logger.warn('%s failed (%s)', program, error.code),
      )
    })
  },
})
