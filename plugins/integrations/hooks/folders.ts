// Puts folders in place of their variables. People leave those unquoted, and a folder may have spaces in its name.
import { shellQuoted, shellWord } from '../../lib/text.ts'
import type { HookSource } from './contract.ts'

/** A variable, an escaped character, or a mark that opens or closes quotes or a subshell. */
const TOKEN = /\$\{(\w+)\}|\$(\w+)|\\[^']|\$?\(|[)'"]/g

/** For a program's name or argument, which no shell reads. */
export const fillWord = (word: string, { env }: HookSource): string =>
  word.replaceAll(/\$\{(\w+)\}/g, (all, name: string) => (Object.hasOwn(env, name) ? env[name]! : all))

export function fillLine(line: string, { env, folders }: HookSource): string {
  const open: string[] = []
  return line.replaceAll(TOKEN, (token, braced: string | undefined, bare: string | undefined, at: number) => {
    const inside = open.at(-1)
    const quote = inside === '(' ? '' : (inside ?? '')
    const name = braced ?? (quote === "'" ? undefined : bare)
    if (name && folders.includes(name)) {
      const folder = env[name]!
      return shellWord(folder) === folder ? folder : quote + shellQuoted(folder) + quote
    }
    if (token === quote || (token === ')' && inside === '(')) open.pop()
    else if (token.endsWith('(') && token[0] !== '\\' && (!quote || (quote === '"' && token === '$('))) open.push('(')
    else if (!quote && /^['"]$/.test(token) && line[at - 1] !== '\\') open.push(token)
    return token
  })
}
