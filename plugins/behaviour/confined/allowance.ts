/** An amount that is used up, and comes back with time. It lets a burst through, and no flood. */
export class Allowance {
  private left: number
  private checked = performance.now()

  constructor(
    private readonly most: number,
    private readonly perSecond: number,
  ) {
    this.left = most
  }

  /** False if there is not that much. A negative amount gives some back. */
  spend(amount = 1): boolean {
    const now = performance.now()
    this.left = Math.min(this.most, this.left + ((now - this.checked) / 1000) * this.perSecond)
    this.checked = now
    if (amount > this.left) return false
    this.left -= amount
    return true
  }
}
