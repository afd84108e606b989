"""What each write means, as pure functions from rows and a command to changes or a refusal."""
