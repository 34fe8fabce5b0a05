package main

import (
	"net/http"
	"os"
	"regexp"
	"testing"
)

func TestTheReadmesCallIsRefusedTheSixthTime(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	shown := regexp.MustCompile("(?s)```yaml\n(.*?)```.*?curl -i localhost:8080(\\S+) -d '(.*?)'").FindStringSubmatch(string(readme))
	if shown == nil {
		t.Fatal("the README shows no rule file followed by a curl line")
	}
	for _, rules := range []string{tempFile(t, shown[1]), "../../config/rules"} {
		n := serveHere(t, rules)
		for i, want := range []int{200, 200, 200, 200, 200, 429} {
			if got, reply := n.fetch(http.MethodPost, n.http+shown[2], shown[3]); got != want {
				t.Fatalf("%s: call %d gets %d, want %d: %s", rules, i+1, got, want, reply)
			}
		}
	}
}
