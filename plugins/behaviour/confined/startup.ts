// What the kernel mounts in place of a row with `sandbox: true`.
import { resolve } from 'node:path'
import type { Plugin } from 'dsh'
import type { Row } from '../../../kernel/config/compose.ts'
import { plain } from '../../../kernel/config/tree.ts'
import type { Compiled } from '../../../kernel/source/source.ts'
import { standIn } from './stand-in.ts'

export function confine({ use, dir, config, required }: Row, compiled: Compiled): Plugin {
  return standIn({
    ...compiled,
    named: typeof use === 'string' ? { use, dir: resolve(dir) } : undefined,
    config: config && [plain(config), plain(config, true)],
    required,
  })
}
