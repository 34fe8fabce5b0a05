package chaos

func processCases() []Case { return nil }
