declare module 'dsh' {
  interface Events {
    /** waterfall: the seconds that a first request may wait for a look at the surroundings, such as git's status. */
    'surroundings/wait'(next: () => number): number
  }
}

export type {}
