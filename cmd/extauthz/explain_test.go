package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestToolsManual(t *testing.T) {
	page, err := os.ReadFile("../../docs/tools.md")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	commands := 0
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if file := map[string]string{"yaml": "api.yaml", "log": "access.log"}[block[1]]; file != "" {
			if err := os.WriteFile(file, []byte(block[2]), 0o600); err != nil {
				t.Fatal(err)
			}
			continue
		}
		line, want, _ := strings.Cut(strings.TrimPrefix(block[2], "$ extauthz "), "\n")
		args := regexp.MustCompile(`'[^']*'|\S+`).FindAllString(line, -1)
		for i := range args {
			args[i] = strings.Trim(args[i], "'")
		}
		commands++
		if code, got := runHere(t, args...); code != 0 || got != want {
			t.Errorf("%s exits %d after:\n%s", line, code, got)
		}
	}
	if commands == 0 {
		t.Error("no examples")
	}
}

func TestWrongUsageOfTools(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("r.yaml", []byte("domain: api\ndescriptors: [{key: a, rate_limit: {unlimited: true}}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{
		"explain api a=1", "explain --rules r.yaml api", "explain --rules r.yaml api a", "explain --rules r.yaml api a=1 --peer ::1",
		"replay --rules r.yaml", "replay --rules r.yaml --domain apo log", "replay --rules r.yaml --window 0 log",
	} {
		if code, output := runHere(t, strings.Fields(line)...); code != exitUsage {
			t.Errorf("%s exits %d after %q", line, code, output)
		}
	}
}
