const KEY = /\x1b[[O][\d;]*[A-Z~]|[^]/gu
/** The arrows, Home, End and Delete, as the control keys that do the same. */
const SAME_AS: Readonly<Record<string, string>> = { D: '\x02', C: '\x06', H: '\x01', F: '\x05', '3~': '\x04' }

/** The lines that these keys make with readline's usual bindings. Completion and history add nothing here. */
export function afterEditing(typed: string): string {
  let [entered, left, right] = ['', '', '']
  for (const [written] of typed.matchAll(KEY)) {
    const key = SAME_AS[written.slice(2)] ?? written
    if (key === '\n' || key === '\x03') [entered, left, right] = [`${entered}${left}${right}\n`, '', '']
    else if (key === '\x7f' || key === '\b') left = left.slice(0, -1)
    else if (key === '\x17') left = left.slice(0, left.trimEnd().lastIndexOf(' ') + 1)
    else if (key === '\x15') left = ''
    else if (key === '\x0b') right = ''
    else if (key === '\x04') right = right.slice(1)
    else if (key === '\x01') [left, right] = ['', left + right]
    else if (key === '\x05') [left, right] = [left + right, '']
    else if (key === '\x02') [left, right] = [left.slice(0, -1), left.slice(-1) + right]
    else if (key === '\x06') [left, right] = [left + right.slice(0, 1), right.slice(1)]
    else if (key >= ' ') left += key
  }
  return `${entered}${left}${right}`.replace(/\n$/, '').toWellFormed()
}
