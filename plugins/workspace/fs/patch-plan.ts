// Works out what a patch does to each file, without changing any.
import { basename, dirname, join } from 'node:path/posix'
import { DshError, type Context } from 'dsh'
import { decodeFile, encodeFile } from '../../lib/text-file.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import type { Revision } from '../documents/contract.ts'
import { editAsShown } from './change.ts'
import { describeMissing } from './listing.ts'
import { overwriting } from './overwrite.ts'
import { parsePatch, type Operation } from './patch-format.ts'
import { applyHunks } from './patch-hunks.ts'
import { knowledgeOf, type Knowledge } from './seen.ts'
import { snapshot, type Snapshot } from './snapshot.ts'

/** One file, from how it is found to how the whole patch leaves it. Names are as the model wrote them. */
export interface PatchedFile extends Snapshot {
  name: string
  /** Where it ends up. Absent if it is deleted. */
  to?: { path: string; name: string }
  bytes: Buffer
  knowledge?: Knowledge
  note?: string
  shown?: Revision['shown']
}

class Plan {
  readonly files: PatchedFile[] = []

  constructor(
    private readonly ctx: Context<'fs'>,
    private readonly call: ToolCall,
  ) {}

  /** The file that has this name once the operations so far are done, and the one that they deleted there. */
  private async find(name: string): Promise<{ path: string; file?: PatchedFile; deleted?: PatchedFile }> {
    const { path, old } = await snapshot(this.ctx.fs, this.call, name)
    if (old && !this.files.some((file) => file.old && file.path === path)) {
      const knowledge = knowledgeOf(this.call.agent, path, old.bytes)
      this.files.push({ path, old, name, to: { path, name }, bytes: old.bytes, knowledge })
    }
    const file = this.files.find(({ to }) => to?.path === path)
    return { path, file, deleted: this.files.find((one) => one.old && one.path === path && !one.to) }
  }

  private async existing(name: string): Promise<PatchedFile> {
    const { path, file } = await this.find(name)
    if (file) return file
    if (this.files.some((one) => one.path === path))
      throw new DshError('not-found', `${name} is deleted or moved earlier in the patch.`)
    throw new DshError('not-found', await describeMissing(this.ctx, this.call.agent, name, path))
  }

  /** The rules and the checkpoints know a link by its target, which is not what the model means to remove. */
  private async checkRemovable(name: string, path: string): Promise<void> {
    const { fs } = this.ctx
    if (!fs.move) throw new DshError('io', `${name} can be moved or deleted only with a command here.`)
    if (join(await fs.realpath(this.call.agent, dirname(name)), basename(name)) !== path)
      throw new DshError('not-a-file', `${name} is a symbolic link. Move or delete it with a command.`)
  }

  async add({ path: name, content }: Operation & { kind: 'add' }): Promise<void> {
    const { path, file, deleted } = await this.find(name)
    const to = { path, name }
    if (file && (file.bytes !== file.old?.bytes || file.path !== path))
      throw new DshError('exists', `${name} is added after an earlier part of the patch wrote it. Merge the two.`)
    // Deleting and adding is how a patch rewrites a file, which keeps its mode, encoding and line ends.
    const old = file ?? (deleted?.knowledge?.encoding && deleted)
    const { bytes } = await overwriting(this.ctx.fs, this.call.agent, old ?? { path }, { path: name, content }, !file)
    if (old) Object.assign(old, { to, bytes, shown: undefined })
    else this.files.push({ path, name, to, bytes })
  }

  async delete({ path: name }: Operation): Promise<void> {
    const file = await this.existing(name)
    await this.checkRemovable(name, file.to!.path)
    if (file.knowledge?.state === 'stale')
      throw new DshError('changed', `${name} has changed since you read it. Read it again before you delete it.`)
    file.to = undefined
  }

  async update({ path: name, to, hunks }: Operation & { kind: 'update' }): Promise<void> {
    const file = await this.existing(name)
    if (hunks.length) {
      const decoded = decodeFile(file.bytes, file.knowledge?.encoding)
      if (!decoded) throw new DshError('binary', `${name} is a binary file. Change it with a command.`)
      const encoding = decoded.encoding.name
      const apply = (text: string) =>
        applyHunks(text, hunks, encoding === 'UTF-8' ? name : `${name} (read as ${encoding})`)
      const { after, note, shown } = await editAsShown(this.call, file.to!, decoded, apply)
      // It would show only the last of several changes.
      file.shown = file.bytes === file.old?.bytes ? shown : undefined
      file.bytes = encodeFile(decoded, after, name)
      file.note ??= note
    }
    if (to === undefined) return
    const target = await this.find(to)
    if (target.file === file) return
    if (target.file)
      throw new DshError('exists', `${to} already exists. To replace it, put "*** Delete File: ${to}" first.`)
    await this.checkRemovable(name, file.to!.path)
    file.to = { path: target.path, name: to }
  }
}

/** Each operation applies to the result of those before it. */
export async function planPatch(ctx: Context<'fs'>, call: ToolCall, input: string): Promise<PatchedFile[]> {
  const plan = new Plan(ctx, call)
  for (const operation of parsePatch(input)) {
    try {
      if (operation.kind === 'add') await plan.add(operation)
      else if (operation.kind === 'update') await plan.update(operation)
      else await plan.delete(operation)
    } catch (error) {
      if (!(error instanceof DshError)) throw error
      throw new DshError(
        error.code,
        `No file was changed: correct the patch and send all of it again.\n${error.message}`,
      )
    }
  }
  return plan.files.filter(({ old, to }) => old ?? to)
}
