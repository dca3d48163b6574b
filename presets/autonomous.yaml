description: The standard agent for unattended work, with a survey at the start and a check at the end.
extends: standard
plugins:
  unattended: true
  survey: true
  budget-notice: true
  final-check: true
