// What a job with a terminal does, wherever commands run.
import { expect, it } from 'vitest'

export const inTerminal = (dsh, command, more) => dsh.call('bash', { command, tty: true, ...more })
export const typeInto = (dsh, input, id = 1) => dsh.call('job', { id, input, wait: 60 })

export function terminalConformance(start) {
  it('is a controlling terminal with a size, that hides a password and takes Ctrl-C and Ctrl-D', async () => {
    const dsh = await start()
    const command = `[ -t 0 -a -t 1 -a -t 2 ] && echo "$TERM $(stty size)"
      read -rsp 'Password: ' word < /dev/tty; echo "\${#word} letters"
      trap 'echo caught' INT; printf 'cat: '; cat; printf 'again: '; cat; exit 3`
    expect((await inTerminal(dsh, command)).text).toMatch(
      /^Started job 1\.\nxterm-256color 40 120\nPassword:\n.*waits for input/,
    )
    expect((await typeInto(dsh, 'hérons\n')).text).toMatch(/^Password: [67] letters\ncat:\n/)
    expect((await typeInto(dsh, '\x03')).text).toMatch(/caught\nagain:\n/)
    expect((await typeInto(dsh, 'é\n\x04')).text).toMatch(/^again: é\né\n.*exited with code 3/)
  })

  it('ends all that runs in it when it is stopped', async () => {
    const dsh = await start()
    await inTerminal(dsh, 'bash --norc')
    await typeInto(dsh, "(trap '' HUP TERM; while :; do echo >> beat; sleep .02; done) &\n")
    expect((await dsh.call('job', { id: 1, stop: true })).text).toContain('was stopped')
    expect((await dsh.call('bash', { command: 'rm beat; sleep .3; [ ! -e beat ]' })).isError).toBe(false)
  })
}
