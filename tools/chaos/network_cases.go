package chaos

func networkCases() []Case { return nil }
