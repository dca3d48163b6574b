import type { Manifest } from '../../launch/contract.ts'

export const demo: Manifest = {
  commands: [
    {
      name: 'demo',
      description: 'watch a scripted model fix a scratch project; needs no key',
      heading: 'Set up',
      host: 'demo',
      flags: [
        {
          name: 'preset',
          value: '<preset>',
          description: 'with creator, the agent writes itself a tool',
          choices: ['standard', 'creator'],
        },
      ],
      examples: ['dsh demo', 'dsh demo --preset creator'],
      exits: { 0: 'the script did its task', 1: 'it did not; run dsh doctor' },
      page: 'guide/getting-started.md',
      prepare: (launch) => ({ ...launch, bare: true }),
    },
  ],
}
