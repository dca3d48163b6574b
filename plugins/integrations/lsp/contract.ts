// What `dsh doctor` asks of the language servers.
import type { Awaitable } from 'dsh'
import type { Finding } from '../../analysis/doctor/checks.ts'

declare module 'dsh' {
  interface Events {
    /** serial: the language servers that are installed for this folder. None is started. */
    'lsp/installed'(cwd: string): Awaitable<Finding[] | void>
  }
}
