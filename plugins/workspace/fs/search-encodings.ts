// ripgrep reads UTF-8, and UTF-16 that has a mark. This adds the files in other encodings.
import { isAscii } from 'node:buffer'
import type { Encoding } from 'dsh'
import type { ToolCall } from '../../core/tools/contract.ts'
import type { Fs, Match, MatchOptions } from './contract.ts'
import { isHidden } from './listing.ts'
import { encodingFor } from './seen.ts'
import { readBytes, WHOLE_FILE_BYTES } from './snapshot.ts'

/** A line in which some valid UTF-8 is followed by bytes that are none. */
const NOT_UTF8 = String.raw`^.*(?-u:[\x80-\xC1\xF5-\xFF]|(?:[\xC2-\xF4]|[\xE0-\xF4][\x80-\xBF]|[\xF0-\xF4][\x80-\xBF]{2})(?:[^\x80-\xBF]|$))`

/** The matches in files that no policy hides. Those that needed another encoding come last. */
export async function* searchText(
  fs: Fs,
  call: ToolCall,
  root: string,
  pattern: string,
  options: MatchOptions,
): AsyncGenerator<Match> {
  const { agent, signal } = call
  /** The files that are searched again, by their encoding. */
  const later = new Map<string, Set<string>>()
  const skipped = new Map<string, boolean>()

  async function deferIfNotUtf8(path: string): Promise<boolean> {
    const bytes = await readBytes(fs, agent, path, 0, WHOLE_FILE_BYTES).catch(() => undefined)
    const label = bytes && labelOf(encodingFor(agent, path, bytes).encoding)
    if (label) later.set(label, (later.get(label) ?? new Set<string>()).add(path))
    return Boolean(label)
  }

  // Such a pattern can match in a file only once that is decoded, so each file that is not UTF-8 must be found first.
  if (!isAscii(Buffer.from(pattern))) {
    for await (const { path } of fs.search(agent, root, NOT_UTF8, signal, undefined, {
      names: options.names,
      first: true,
    })) {
      if (!skipped.has(path)) skipped.set(path, (await isHidden(agent, path)) || (await deferIfNotUtf8(path)))
    }
  }
  const given = new Set<string>()
  let file = { path: '', skip: false, examined: false }
  for await (const match of fs.search(agent, root, pattern, signal, undefined, options)) {
    const { path, line, text } = match
    if (path !== file.path) {
      file = { path, skip: skipped.get(path) ?? (await isHidden(agent, path)), examined: skipped.has(path) }
    }
    if (!file.skip && !file.examined && text.includes('\uFFFD'))
      file = { path, skip: await deferIfNotUtf8(path), examined: true }
    if (file.skip) continue
    given.add(`${path}:${line}`)
    yield match
  }
  for (const [encoding, paths] of later) {
    for await (const match of fs.search(
      agent,
      paths.size > 1 ? root : [...paths][0]!,
      pattern,
      signal,
      encoding,
      options,
    )) {
      if (paths.has(match.path) && !given.has(`${match.path}:${match.line}`)) yield match
    }
  }
}

/** ripgrep knows the encodings of the web, as TextDecoder does. Undefined for one that it need not or cannot be told. */
function labelOf(encoding: Encoding | undefined): string | undefined {
  try {
    const label = encoding && new TextDecoder(encoding.name).encoding
    return label === 'utf-8' ? undefined : label
  } catch {
    return undefined
  }
}
